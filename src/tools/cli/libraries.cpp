#include "tools/cli/libraries.h"

#include <algorithm>

#include "tools/cli/installation.h"

namespace rewarp::cli {
namespace {

struct Family {
  std::string_view start;  ///< Of the stem. The first match counts.
  const char* product;
  bool worksAsItIs = false;
};

constexpr Family kFamilies[] = {
    {"cudart", "the CUDA runtime", true},
    {"cudadevrt", "the CUDA runtime", true},
    {"curand", "cuRAND", true},
    {"cusolver", "cuSOLVER", true},
    {"nvrtc", "NVRTC", true},
    {"nvJitLink", "nvJitLink", true},
    {"nvToolsExt", "NVTX", true},
    {"cublas", "cuBLAS"},
    {"nvblas", "cuBLAS", true},
    {"cudnn", "cuDNN"},
    {"cufftw", "cuFFT", true},
    {"cufft", "cuFFT"},
    {"cusparseLt", "cuSPARSELt"},
    {"cusparse", "cuSPARSE"},
    {"cutensor", "cuTENSOR"},
    {"cufile", "GPUDirect Storage"},
    {"cupti", "CUPTI"},
    {"nvidia-ml", "NVML"},
    {"nccl", "NCCL"},
    {"nvshmem", "NVSHMEM"},
    {"nvinfer", "TensorRT"},
    {"nvonnxparser", "TensorRT"},
    {"nvoptix", "OptiX"},
    {"optix", "OptiX"},
    {"nvngx", "DLSS"},
    {"nvidia-ngx", "DLSS"},
    {"nvcuvid", "NVDEC"},
    {"nvidia-encode", "NVENC"},
    {"nvEncodeAPI", "NVENC"},
    {"nvjpeg", "nvJPEG"},
    {"npp", "NPP"},
};

std::string leadingDigits(const std::string& text) { return text.substr(0, text.find_first_not_of("0123456789")); }

VendorLibrary split(const std::string& name) {
  if (const size_t end = name.find(".so"); end != std::string::npos && name.starts_with("lib")) {
    return {.stem = name.substr(3, end - 3), .major = leadingDigits(name.substr(std::min(end + 4, name.size())))};
  }
  if (name.starts_with("lib") && name.ends_with(".a")) return {.stem = name.substr(3, name.size() - 5)};
  if (!name.ends_with(".dll")) return {};
  if (name == "nvcuda.dll") return {.stem = "cuda"};
  if (name == "nvml.dll") return {.stem = "nvidia-ml"};
  const size_t end = name.find("64_");
  if (end == std::string::npos) return {.stem = name.substr(0, name.size() - 4)};
  return {.stem = name.substr(0, end), .major = leadingDigits(name.substr(end + 3))};
}

}  // namespace

bool VendorLibrary::served() const {
  static const std::vector<std::string> names = servedLibraries();
  return std::any_of(names.begin(), names.end(), [&](const std::string& name) {
    const VendorLibrary ours = split(name);
    return ours.stem == stem && (major.empty() || major == ours.major);
  });
}

std::optional<VendorLibrary> vendorLibraryNamed(const std::string& fileName) {
  VendorLibrary library = split(fileName);
  if (library.stem == "cuda") return VendorLibrary{.product = "the CUDA driver", .stem = "cuda"};
  for (const Family& family : kFamilies) {
    if (!library.stem.starts_with(family.start)) continue;
    library.product = family.product;
    library.worksAsItIs = family.worksAsItIs;
    return library;
  }
  return std::nullopt;
}

}  // namespace rewarp::cli
