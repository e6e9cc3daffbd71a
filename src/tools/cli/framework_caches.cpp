#include "tools/cli/framework_caches.h"

#include "support/environment.h"
#include "support/folder.h"

namespace rewarp::cli {
namespace {

struct FrameworkCache {
  const char *variable, *name;
  bool mustExist = false;  ///< The framework does not create the folder.
};

constexpr FrameworkCache kCaches[] = {
    {.variable = "AF_JIT_KERNEL_CACHE_DIRECTORY", .name = "arrayfire", .mustExist = true},
    {.variable = "CUPY_CACHE_DIR", .name = "cupy"},
    {.variable = "CUTE_DSL_CACHE_DIR", .name = "cute"},
    {.variable = "DG_JIT_CACHE_DIR", .name = "deepgemm"},
    {.variable = "DRJIT_CACHE_DIR", .name = "drjit"},
    {.variable = "FLASHINFER_WORKSPACE_BASE", .name = "flashinfer"},
    {.variable = "KEOPS_CACHE_FOLDER", .name = "keops"},
    {.variable = "LIBCUDF_KERNEL_CACHE_PATH", .name = "cudf"},
    {.variable = "NUMBA_CACHE_DIR", .name = "numba"},
    {.variable = "OCCA_CACHE_DIR", .name = "occa"},
    {.variable = "PYCUDA_CACHE_DIR", .name = "pycuda"},
    {.variable = "PYTORCH_KERNEL_CACHE_PATH", .name = "torch-kernels", .mustExist = true},
    {.variable = "TILELANG_CACHE_DIR", .name = "tilelang"},
    {.variable = "TORCHINDUCTOR_CACHE_DIR", .name = "torch-inductor"},
    {.variable = "TORCH_EXTENSIONS_DIR", .name = "torch-extensions"},
    {.variable = "TRITON_CACHE_DIR", .name = "triton"},
    {.variable = "TVM_FFI_CACHE_DIR", .name = "tvm-ffi"},
    {.variable = "VLLM_CACHE_ROOT", .name = "vllm"},
    {.variable = "WARP_CACHE_PATH", .name = "warp"},
};

}  // namespace

Variables separateFrameworkCaches(const std::string& cacheFolder) {
  if (cacheFolder.empty()) return {};
  createPrivateFolder(cacheFolder);
  if (!isTrustedFolder(cacheFolder)) return {};
  const std::string parent = cacheFolder + "/frameworks";
  createPrivateFolder(parent);
  if (!isTrustedFolder(parent)) return {};
  Variables variables;
  for (const FrameworkCache& cache : kCaches) {
    if (environment(cache.variable)) continue;
    const std::string& folder = variables[cache.variable] = parent + "/" + cache.name;
    if (cache.mustExist) createPrivateFolder(folder);
  }
  return variables;
}

}  // namespace rewarp::cli
