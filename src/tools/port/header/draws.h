// ROCm's libraries call srand and rand themselves, which would give the program other numbers on every run. These take
// the place of the C library's two. They leave its sequence to the program, and give ROCm one of its own.
// Needs: base
#if defined(__GLIBC__) && !defined(__HIP_DEVICE_COMPILE__) && !defined(__HIPCC_RTC__)
#include <stdlib.h>
#include <string.h>

namespace rewarp {

// What is needed of <link.h>, whose thousands of macros would clash with the program's names.
struct Segment {
  unsigned type, flags;
  size_t offset, address, physicalAddress, bytesInFile, bytes, alignment;
};
struct LoadedFile {
  size_t base;
  const char* path;
  const Segment* segments;
  unsigned short count;
};
int forEachLoadedFile(int (*visit)(LoadedFile*, size_t, void*), void* argument) __asm__("dl_iterate_phdr");

inline unsigned& seedOfRocm() {
  static unsigned seed;
  return seed;
}

inline bool isInRocm(void* code) {
  enum { kLookFurther, kInProgram, kInRocm };
  const auto look = [](LoadedFile* file, size_t, void* address) -> int {
    bool isHere = false;
    for (int i = 0; i < file->count; ++i)
      isHere |= size_t(address) - file->base - file->segments[i].address < file->segments[i].bytes;
    if (!isHere) return kLookFurther;
    const char* const name = strrchr(file->path, '/');
    const char* const starts[] = {"/libamdhip64.", "/libamd_comgr.", "/libhsa-runtime64.", "/libLLVM",
                                  "/librocblas.",  "/libhipblaslt.", "/libMIOpen.",        "/librccl."};
    for (const char* start : starts) {
      if (name != nullptr && strncmp(name, start, strlen(start)) == 0) return kInRocm;
    }
    return kInProgram;
  };
  return forEachLoadedFile(look, code) == kInRocm;
}

}  // namespace rewarp

// glibc's own are other names for srandom and random.
extern "C" __attribute__((weak, noinline, visibility("default"))) void srand(unsigned seed) noexcept {
  if (!rewarp::isInRocm(__builtin_return_address(0))) return srandom(seed);
  __atomic_store_n(&rewarp::seedOfRocm(), seed, __ATOMIC_RELAXED);
}
extern "C" __attribute__((weak, noinline, visibility("default"))) int rand() noexcept {
  if (!rewarp::isInRocm(__builtin_return_address(0))) return int(random());
  unsigned seed = __atomic_add_fetch(&rewarp::seedOfRocm(), 1, __ATOMIC_RELAXED);
  return rand_r(&seed);
}
#endif
