# The programs that the tests in this folder run under Wine. Only a build for Windows has them.
if(NOT WIN32)
  return()
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL ON)
add_compile_options(-O0)

add_executable(runtime runtime.cpp)
add_executable(witness witness.cpp)
add_executable(witness32 witness.cpp)
add_executable(particles particles.cpp)
add_executable(runtime32 runtime32.cpp)
# Stands for NVIDIA's runtime of CUDA 3.0, which is not to be had. Its functions all crash.
add_library(cudart32_30_9 SHARED cudart32.c)
set_target_properties(cudart32_30_9 PROPERTIES PREFIX "")
set_target_properties(witness32 particles runtime32 cudart32_30_9 PROPERTIES REWARP_32_BIT ON)
target_link_options(witness PRIVATE -municode)
target_link_options(witness32 PRIVATE -municode)

add_executable(compilers compilers.cpp)
target_link_libraries(compilers PRIVATE ${PROJECT_SOURCE_DIR}/.deps/windows-newest/nvrtc64_130_0.dll)

add_library(amdhip64_6 SHARED amdhip64.cpp)
target_include_directories(amdhip64_6 PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(amdhip64_6 PROPERTIES PREFIX "" RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/hip/bin)

add_custom_command(OUTPUT kernels.fatbin DEPENDS kernels.cu VERBATIM
                   COMMAND ${REWARP_NVCC} -fatbin -gencode arch=compute_75,code=compute_75
                           ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu -o kernels.fatbin)
add_custom_command(OUTPUT machine_code.fatbin DEPENDS kernels.cu VERBATIM
                   COMMAND ${REWARP_NVCC} -fatbin -gencode arch=compute_75,code=sm_75
                           ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu -o machine_code.fatbin)
add_custom_command(OUTPUT door.so DEPENDS door.c door.h VERBATIM
                   COMMAND ${REWARP_CLANG} -shared -fPIC ${CMAKE_CURRENT_SOURCE_DIR}/door.c -o door.so)

add_custom_target(windows_tests DEPENDS kernels.fatbin machine_code.fatbin door.so)
add_dependencies(windows_tests runtime witness witness32 particles runtime32 cudart32_30_9 compilers amdhip64_6)

# The maths libraries' conformance suite, as it is. GoogleTest comes from Debian's sources.
set(googletest /usr/src/googletest/googletest)
if(EXISTS ${googletest})
  file(GLOB sources CONFIGURE_DEPENDS ../math/*.cpp)
  list(FILTER sources EXCLUDE REGEX rocm)
  add_executable(conformance ${sources} ${googletest}/src/gtest-all.cc ${googletest}/src/gtest_main.cc)
  # clang and MinGW's libgcc disagree on how halves are passed, so conversions must not become calls.
  target_compile_options(conformance PRIVATE -mf16c -w)
  target_include_directories(conformance PRIVATE posix .. ${googletest} ${googletest}/include)
  target_link_libraries(conformance PRIVATE cuda_headers math_headers libcuda_so_1 libcublas_so_13 libcublasLt_so_13
                        libcudnn_so_9 libcufft_so_12 libcusolver_so_12 libcusparse_so_12)
endif()
