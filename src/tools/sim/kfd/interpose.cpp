// The functions that take the place of libc's and libdrm's when this library is preloaded. Whatever does not concern
// the GPU goes on to the real ones, and a process that never opens the GPU starts nothing.
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "support/format.h"
#include "tools/sim/kfd/driver.h"
#include "tools/sim/kfd/topology.h"
#include "tools/sim/machine/clock.h"

#define EXPORT extern "C" __attribute__((visibility("default")))
#define REAL(name) static const auto real = reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))

using namespace rewarp::sim;

namespace {

std::atomic<bool> driverOpened = false;

// The runtime lists the topology's nodes only to count them.
struct NodeListing {
  DIR* folder;
  size_t remaining;
  dirent entry;
};
thread_local NodeListing listing;

const char* after(const char* path, std::string_view prefix) {
  return path && std::string_view(path).starts_with(prefix) ? path + prefix.size() : nullptr;
}

int openFile(int (*real)(const char*, int, ...), const char* path, int flags, va_list rest) {
  if (const char* end = after(path, "/dev/kfd"); end && !*end) {
    driverOpened = true;
    return Driver::instance().openNode(0);
  }
  if (const char* minor = after(path, "/dev/dri/renderD"); minor && driverOpened) {
    return Driver::instance().openNode(std::atoi(minor) - kFirstRenderMinor);
  }
  const bool hasMode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
  return real(path, flags, hasMode ? va_arg(rest, mode_t) : 0);
}

FILE* openStream(FILE* (*real)(const char*, const char*), const char* path, const char* mode) {
  const char* relative = after(path, kTopologyFolder);
  if (!relative) return real(path, mode);
  const std::string* content = Driver::instance().topologyFile(relative);
  if (content) return fmemopen(const_cast<char*>(content->data()), content->size(), "r");
  errno = ENOENT;
  return nullptr;
}

// A handle of libdrm is the GPU's number plus one.
size_t gpuOf(const void* handle) { return reinterpret_cast<size_t>(handle) - 1; }

}  // namespace

EXPORT int open(const char* path, int flags, ...) {
  REAL(open);
  va_list rest;
  va_start(rest, flags);
  const int descriptor = openFile(real, path, flags, rest);
  va_end(rest);
  return descriptor;
}
// The two are one function on 64-bit Linux.
EXPORT int open64(const char* path, int flags, ...) __attribute__((alias("open")));

EXPORT FILE* fopen(const char* path, const char* mode) {
  REAL(fopen);
  return openStream(real, path, mode);
}
EXPORT FILE* fopen64(const char* path, const char* mode) __attribute__((alias("fopen")));

EXPORT DIR* opendir(const char* path) {
  REAL(opendir);
  const char* relative = after(path, kTopologyFolder);
  if (!relative || std::strcmp(relative, "nodes") != 0) return real(path);
  listing = {real("/"), Driver::instance().gpus().size() + 1};
  return listing.folder;
}

EXPORT dirent* readdir(DIR* folder) {
  REAL(readdir);
  if (folder != listing.folder) return real(folder);
  if (listing.remaining == 0) return nullptr;
  std::snprintf(listing.entry.d_name, sizeof listing.entry.d_name, "%zu", --listing.remaining);
  return &listing.entry;
}

EXPORT int closedir(DIR* folder) {
  REAL(closedir);
  if (folder == listing.folder) listing.folder = nullptr;
  return real(folder);
}

EXPORT int ioctl(int descriptor, unsigned long request, ...) noexcept {
  REAL(ioctl);
  va_list rest;
  va_start(rest, request);
  void* arguments = va_arg(rest, void*);
  va_end(rest);
  if (_IOC_TYPE(request) != 'K' || !driverOpened || !Driver::instance().owns(descriptor)) {
    return real(descriptor, request, arguments);
  }
  const int error = Driver::instance().control(request, arguments);
  if (error) errno = error;
  return error ? -1 : 0;
}

EXPORT int drmOpenRender(int minor) { return Driver::instance().openNode(minor - kFirstRenderMinor); }

EXPORT int amdgpu_device_initialize(int descriptor, uint32_t* major, uint32_t* minor, void** handle) {
  if (!Driver::instance().owns(descriptor)) return -EBADF;
  *major = 3;
  *minor = 57;
  *handle = reinterpret_cast<void*>(Driver::instance().gpuOfNode(descriptor) + 1);
  return 0;
}

EXPORT int amdgpu_device_deinitialize(void*) { return 0; }

// The caller does not close it, and reaches the same file through that of any GPU.
EXPORT int amdgpu_device_get_fd(void* handle) {
  static const int descriptor = Driver::instance().openNode(gpuOf(handle));
  return descriptor;
}

EXPORT const char* amdgpu_get_marketing_name(void* handle) {
  static thread_local char name[64];
  const std::string text = rewarp::format("Virtual Radeon {}", Driver::instance().gpus()[gpuOf(handle)]->name);
  std::snprintf(name, sizeof name, "%s", text.c_str());
  return name;
}

EXPORT int amdgpu_query_gpu_info(void* handle, uint32_t* info) {
  // The size of libdrm's amdgpu_gpu_info, and the places of its asic_id, family_id, ids_flags and gpu_counter_freq
  // (kHz).
  constexpr size_t kWords = 104, kAsic = 0, kFamily = 3, kFlags = 4, kCounterFrequency = 18;
  constexpr uint32_t kFusedWithCpu = 1;
  const Gpu& gpu = *Driver::instance().gpus()[gpuOf(handle)];
  std::fill_n(info, kWords, 0);
  info[kAsic] = gpu.pciDevice;
  info[kFamily] = gpu.family;
  info[kFlags] = gpu.integrated ? kFusedWithCpu : 0;
  info[kCounterFrequency] = 1'000'000 / kNanosecondsPerTick;
  return 0;
}

// HIP spins while it waits, on a core that the simulator may need. How to wait is only a hint, so ask for sleep.
EXPORT int64_t hsa_signal_wait_scacquire(uint64_t signal, int condition, int64_t value, uint64_t timeout, int) {
  constexpr int kBlocked = 0;
  static const auto real = reinterpret_cast<decltype(&hsa_signal_wait_scacquire)>(
      dlsym(dlopen("libhsa-runtime64.so.1", RTLD_LAZY | RTLD_NOLOAD), "hsa_signal_wait_scacquire"));
  Driver::instance().machine().wake();
  return real(signal, condition, value, timeout, kBlocked);
}
