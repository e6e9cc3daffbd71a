# rewarp_probe(NAME SOURCES files... LINK targets...)
# A program that `rewarp check` runs. src/tools/cli/probes.h says what it must do.
function(rewarp_probe name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  add_executable(${name}_probe ${ARG_SOURCES})
  rewarp_source_target(${name}_probe)
  set_target_properties(${name}_probe PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/probes)
  target_link_libraries(${name}_probe PRIVATE cuda_headers libcuda_so_1 ${ARG_LINK})
endfunction()

rewarp_probe(driver SOURCES driver.cpp)
rewarp_probe(cublas SOURCES cublas.cpp LINK math_headers libcublas_so_13)
rewarp_probe(cudnn SOURCES cudnn.cpp LINK math_headers libcudnn_so_9)
rewarp_probe(cufft SOURCES cufft.cpp LINK math_headers libcufft_so_12)
rewarp_probe(cusolver SOURCES cusolver.cpp LINK math_headers libcusolver_so_12)
rewarp_probe(cusparse SOURCES cusparse.cpp LINK math_headers libcusparse_so_12)

# One for each thing that Rewarp assumes of a GPU, and cannot be sure of until it has run there.
include(DeviceCode)
add_library(probe_kernels STATIC)
rewarp_device_code(probe_kernels kernels.cu FUNCTION rewarp::probe::kernelsPtx)
rewarp_source_target(probe_kernels)
foreach(name atomics code managed visibility waits)
  rewarp_probe(${name} SOURCES ${name}.cpp LINK probe_kernels)
endforeach()
