include(DeviceCode)

rewarp_library(math LINK rewarp_support cuda_headers libcuda_so_1)
set_source_files_properties(dense_host.cpp PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=cheap>)

file(GLOB pocketfft CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/.deps/pocketfft/*.h)
if(pocketfft)
  target_include_directories(rewarp_math SYSTEM PRIVATE ${PROJECT_SOURCE_DIR}/.deps/pocketfft)
  set_source_files_properties(fourier_host.cpp PROPERTIES COMPILE_DEFINITIONS REWARP_HAS_POCKETFFT)
  install(FILES ${PROJECT_SOURCE_DIR}/.deps/pocketfft/LICENSE.md DESTINATION share/doc/rewarp RENAME LICENSE-pocketfft.md)
endif()

file(GLOB kernels CONFIGURE_DEPENDS portable/*.cu)
foreach(source IN LISTS kernels)
  cmake_path(GET source STEM name)
  rewarp_device_code(rewarp_math ${source} FUNCTION rewarp::math::${name}Ptx OPTIONS -fno-math-errno)
endforeach()
