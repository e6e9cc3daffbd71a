// ROCm's libraries call srand and rand themselves, which would give the program other numbers on every run. These take
// the place of the C library's two. They leave its sequence to the program, and give ROCm one of its own.
// Needs: base
#if defined(__GLIBC__) && !defined(__HIP_DEVICE_COMPILE__) && !defined(__HIPCC_RTC__)
#include <link.h>
#include <stdlib.h>
#include <string.h>

namespace rewarp {

inline unsigned& seedOfRocm() {
  static unsigned seed;
  return seed;
}

inline bool isInRocm(void* code) {
  enum { kLookFurther, kInProgram, kInRocm };
  const auto look = [](dl_phdr_info* library, size_t, void* address) -> int {
    bool isHere = false;
    for (int i = 0; i < library->dlpi_phnum; ++i) {
      const auto& part = library->dlpi_phdr[i];
      isHere |= part.p_type == PT_LOAD && size_t(address) - library->dlpi_addr - part.p_vaddr < part.p_memsz;
    }
    if (!isHere) return kLookFurther;
    const char* const file = strrchr(library->dlpi_name, '/');
    const char* const names[] = {"/libamd", "/libhsa", "/libLLVM", "/libroc", "/libhip", "/libMIOpen", "/librccl"};
    for (const char* name : names) {
      if (file != nullptr && strncmp(file, name, strlen(name)) == 0) return kInRocm;
    }
    return kInProgram;
  };
  return dl_iterate_phdr(look, code) == kInRocm;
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
