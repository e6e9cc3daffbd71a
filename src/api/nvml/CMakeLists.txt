find_file(REWARP_NVML_HEADER nvml.h REQUIRED NO_DEFAULT_PATH
          PATHS ${REWARP_CUDA_ROOT}/include ${PROJECT_SOURCE_DIR}/.deps/nvml/include)

# The macro makes nvml.h declare every version of each function, under its real name.
rewarp_api_library(
  nvml
  SONAMES libnvidia-ml.so.1
  HEADERS ${REWARP_NVML_HEADER}
  DEFINES NVML_NO_UNVERSIONED_FUNC_DEFS
  PREFIX nvml
  CODE nvmlReturn_t
  EARLY nvmlInit nvmlInitWithFlags nvmlErrorString nvmlSystemGetNVMLVersion nvmlSystemGetCudaDriverVersion
  LINK rewarp_monitor)
add_dependencies(nvml rewarp_smi)
cmake_path(GET REWARP_NVML_HEADER PARENT_PATH folder)
target_include_directories(nvml_objects SYSTEM PRIVATE ${folder})
