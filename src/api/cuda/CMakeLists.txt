# The internal macro makes cuda.h declare every version of each function, under its real name.
rewarp_api_library(
  cuda
  SONAMES libcuda.so.1
  HEADERS cuda.h cudaProfiler.h cudaGL.h cudaEGL.h cudaVDPAU.h
  INCLUDE ${REWARP_DRIVER_HEADERS}
  DEFINES __CUDA_API_VERSION_INTERNAL
  PREFIX cu
  CODE CUresult
  EARLY cuInit cuDriverGetVersion cuGetProcAddress cuGetExportTable cuGetErrorName cuGetErrorString
  LINK rewarp_runtime)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/tables.cpp
  COMMAND Python3::Interpreter -B ${REWARP_API_GENERATOR}/driver_tables.py ${REWARP_DRIVER_HEADERS}
          ${generated}/exports.json ${generated}/tables.cpp
  DEPENDS ${generated}/stamp
  COMMENT "Generating the driver's look-up table"
  VERBATIM)
target_sources(cuda_objects PRIVATE ${generated}/tables.cpp)
if(WIN32)
  target_sources(cuda_objects PRIVATE windows/exports.cpp)
endif()
