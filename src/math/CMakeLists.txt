include(DeviceCode)

rewarp_library(math LINK rewarp_support cuda_headers libcuda_so_1)
set_source_files_properties(dense_host.cpp PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=cheap>)

file(GLOB kernels CONFIGURE_DEPENDS portable/*.cu)
foreach(source IN LISTS kernels)
  cmake_path(GET source STEM name)
  rewarp_device_code(rewarp_math ${source} FUNCTION rewarp::math::${name}Ptx OPTIONS -fno-math-errno)
endforeach()
