#include "tools/cli/libraries.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "support/environment.h"
#include "support/file.h"
#include "support/folder.h"
#include "support/format.h"
#include "support/platform.h"
#include "tools/cli/installation.h"
#include "tools/cli/packages.h"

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

/// From "13.5" and whatever follows it.
int versionIn(const std::string& text) {
  int major = 0, minor = 0;
  return std::sscanf(text.c_str(), "%3d.%2d", &major, &minor) >= 1 ? major * 1000 + minor * 10 : 0;
}

/// The cache of glibc's loader ends with the paths of the libraries, as strings.
std::optional<std::string> findInLoadersCache(const std::string& name) {
  static const std::string cache = factsOf("/etc/ld.so.cache") ? readFile("/etc/ld.so.cache") : "";
  const std::string end = "/" + name + '\0';
  for (size_t at = 0; (at = cache.find(end, at)) != std::string::npos; ++at) {
    const std::string path = &cache[cache.rfind('\0', at) + 1];
    const bool is32Bit = path.find("i386") != std::string::npos || path.find("lib32") != std::string::npos;
    if (!is32Bit && factsOf(path)) return path;
  }
  return std::nullopt;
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

std::set<std::string> driverLibrariesNamedIn(std::string_view constants) {
  constexpr std::string_view kNames[] = {"libcuda.so",    "nvcuda.dll",  "libnvoptix.so",       "nvoptix.dll",
                                         "libnvcuvid.so", "nvcuvid.dll", "libnvidia-encode.so", "nvEncodeAPI64.dll"};
  std::set<std::string> names;
  for (const std::string_view name : kNames) {
    if (constants.find(name) != std::string_view::npos)
      names.insert(format("{}{}", name, name.ends_with(".so") ? ".1" : ""));
  }
  return names;
}

int runtimeVersionOf(const std::string& path) {
  const std::string real = path.find('/') != std::string::npos ? realPath(path) : path;
  const std::string name = real.substr(real.rfind('/') + 1), start = "libcudart.so.";
  if (!name.starts_with(start)) return 0;
  int version = versionIn(name.substr(start.size()));
  // A wheel's file has only the major version in its name.
  const std::string record = "nvidia_cuda_runtime-";
  for (const FileFacts& file : listFolder(sitePackagesOf(real))) {
    const int installed = file.name.starts_with(record) ? versionIn(file.name.substr(record.size())) : 0;
    if (installed / 1000 == version / 1000) version = std::max(version, installed);
  }
  return version;
}

std::optional<std::string> findLibraryIn(const std::vector<std::string>& folders, const std::string& name) {
  for (const std::string& folder : folders) {
    const std::filesystem::path path = std::filesystem::path(folder) / name;
    if (!factsOf(path.string())) continue;
    // After a link, ".." does not lead back.
    const std::string plain = path.lexically_normal().generic_string();
    return factsOf(plain) ? plain : path.generic_string();
  }
  return std::nullopt;
}

std::optional<std::string> findSystemLibrary(const std::string& name) {
  const std::string list = environment(kOnWindows ? "PATH" : "LD_LIBRARY_PATH").value_or("");
  std::vector<std::string> folders;
  for (size_t start = 0, end = 0; start < list.size(); start = end + 1) {
    end = std::min(list.find(kOnWindows ? ';' : ':', start), list.size());
    folders.push_back(list.substr(start, end - start));
  }
  if (auto path = findLibraryIn(folders, name); path || kOnWindows) return path;
  if (auto path = findInLoadersCache(name)) return path;
  return findLibraryIn({"/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib64", "/usr/lib64", "/usr/lib"},
                       name);
}

std::string wayToGet(const std::string& name) {
  const VendorLibrary library = split(name);
  if (kOnWindows || (library.stem != "cudart" && library.stem != "nvrtc")) return "";
  // From CUDA 13 on, the wheels have no version in their names and share a folder.
  const std::string part = library.stem == "cudart" ? "runtime" : "nvrtc";
  const bool isOld = library.major == "11" || library.major == "12";
  const std::string wheel = isOld ? format("nvidia-cuda-{}-cu{}", part, library.major)
                                  : format("'nvidia-cuda-{}=={}.*'", part, library.major);
  return format(
      " To get it: python3 -m pip install --no-deps --target ~/cuda{0} {1} && export "
      "LD_LIBRARY_PATH=~/cuda{0}/nvidia/{2}/lib${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}",
      format("{}-{}", library.major, part), wheel, isOld ? "cuda_" + part : "cu" + library.major);
}

}  // namespace rewarp::cli
