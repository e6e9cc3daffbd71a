// The kernels of the probes that test what Rewarp assumes of a GPU. Each probe's own file says what must come out.

#define KERNEL extern "C" [[clang::nvptx_kernel]] void

extern "C" int vprintf(const char* format, const void* arguments);

namespace {

unsigned threadInBlock() { return __nvvm_read_ptx_sreg_tid_x(); }
unsigned threadInGrid() { return __nvvm_read_ptx_sreg_ctaid_x() * __nvvm_read_ptx_sreg_ntid_x() + threadInBlock(); }
unsigned threadCount() { return __nvvm_read_ptx_sreg_nctaid_x() * __nvvm_read_ptx_sreg_ntid_x(); }

#define ATOMIC(operation, word, operand) \
  asm volatile("red." operation " [%0], %1;" : : "l"(word), "r"(operand) : "memory")

__attribute__((address_space(3), loader_uninitialized)) unsigned tile[32];

[[gnu::noinline]] unsigned sumDownFrom(unsigned n) {
  volatile unsigned kept[8];
  kept[n % 8] = n;
  const unsigned rest = n == 0 ? 0 : sumDownFrom(n - 1);
  return rest + kept[n % 8];
}

}  // namespace

KERNEL combine(unsigned* words) {
  const unsigned thread = threadInGrid();
  ATOMIC("add.u32", words, 3);
  ATOMIC("max.u32", words + 1, thread);
  ATOMIC("min.s32", words + 2, -thread);
  ATOMIC("or.b32", words + 3, 1U << thread % 31);
  ATOMIC("and.b32", words + 4, ~(1U << thread % 30));
  ATOMIC("xor.b32", words + 5, thread ^ (thread + 1));
  ATOMIC("inc.u32", words + 6, 99);
  ATOMIC("sys.dec.u32", words + 7, 99);
  asm volatile("red.add.f32 [%0], %1;" : : "l"(words + 8), "f"(1.0F) : "memory");
}

KERNEL reverseThroughGenericPointer(unsigned* out, unsigned useShared) {
  const long thread = threadInBlock();
  tile[thread] = thread;
  asm volatile("bar.sync 0;" : : : "memory");
  const unsigned* source = useShared ? (const unsigned*)tile : out;
  // Keeps the choice from being undone, so that the load really is generic.
  asm("" : "+l"(source));
  out[thread] = source[31 - thread];
}

KERNEL mixWithScalar(unsigned* out, unsigned rounds, unsigned scalar) {
  unsigned value = threadInGrid();
#pragma nounroll
  for (unsigned round = 0; round < rounds; ++round) {
    value = value * 3 + scalar;
    scalar = scalar * 5 + 1;
    value ^= scalar;
  }
  out[threadInGrid()] = value;
}

KERNEL recurse(unsigned* out, unsigned depth) { out[threadInGrid()] = sumDownFrom(depth + threadInGrid()); }

KERNEL countUnderLock(unsigned* lock, unsigned* count) {
  for (int round = 0; round < 8; ++round) {
    for (unsigned holder = 1; holder != 0;) {
      asm volatile("atom.cas.b32 %0, [%1], 0, 1;" : "=r"(holder) : "l"(lock) : "memory");
    }
    asm volatile("membar.gl;" : : : "memory");
    ++*count;
    asm volatile("membar.gl;" : : : "memory");
    ATOMIC("and.b32", lock, 0);
  }
}

/// words[0] says that it runs, words[1] lets it go on, and words[2] is then doubled.
KERNEL answerHost(volatile unsigned* words) {
  words[0] = 1;
  while (words[1] == 0) __nvvm_membar_sys();
  __nvvm_membar_sys();
  words[2] = 2 * words[2];
}

KERNEL increment(unsigned* words, unsigned count) {
  for (unsigned i = threadInGrid(); i < count; i += threadCount()) ++words[i];
}

KERNEL printLine(const char* text) { vprintf("%s\n", &text); }
