// The functions that NVIDIA's driver gives to every kernel. services.h describes the variables.
//
// They are inlined into each caller, so they are written to be small. No loop here waits for another thread.

#include <stddef.h>

#include "compiler/ptx/devicelib/layout.h"

using namespace rewarp::ptx;

extern "C" {
extern __attribute__((address_space(1), aligned(16))) char __rewarp_records[];
extern __attribute__((address_space(1), aligned(16))) char __rewarp_heap[];
}

namespace {

RecordBuffer& records() { return *(RecordBuffer*)__rewarp_records; }

template <class Word>
void publish(Word& flag, Word value) {
  __nvvm_membar_sys();
  *static_cast<volatile Word*>(&flag) = value;
}

uint64_t addInSystem(uint64_t& counter, uint64_t amount) {
  uint64_t before;
  asm volatile("atom.acquire.sys.add.u64 %0, [%1], %2;" : "=l"(before) : "l"(&counter), "l"(amount) : "memory");
  return before;
}

/// Writes a record, or with a limit of zero only measures it. The buffer starts as zeros, which ends each string.
struct RecordWriter {
  char* record;
  uint32_t limit, size = 8;

  void putString(const char* text) {
    for (; *text; ++text, ++size) {
      if (size + 1 < limit) record[size] = *text;
    }
    size = (size + 8) & ~7U;
  }

  void putWord(uint64_t word) {
    if (size < limit) *reinterpret_cast<uint64_t*>(record + size) = word;
    size += 8;
  }

  int putAll(const char* format, const char* arguments) {
    putString(format);
    FormatScanner scanner;
    int count = 0;
    for (uint32_t at = 0; *format && count < kMaxPrintArguments; ++format) {
      const Argument argument = scanner.next(*format);
      if (argument == Argument::None) continue;
      const bool wide = argument != Argument::Word;
      if (wide) at = (at + 7) & ~7U;
      const uint64_t value = wide ? *reinterpret_cast<const uint64_t*>(arguments + at)
                                  : *reinterpret_cast<const uint32_t*>(arguments + at);
      at += wide ? 8 : 4;
      ++count;
      putWord(value);
      if (argument == Argument::String && value) putString(reinterpret_cast<const char*>(value));
    }
    return count;
  }
};

/// After its header the heap has a bit for each granule, and then the granules. The granule before an allocation says
/// which it has.
class Heap {
 public:
  static constexpr uint64_t kGranule = 16;

  void* allocate(uint64_t bytes, uint64_t alignment) {
    if (bytes >= granules_ * kGranule || alignment >= granules_ * kGranule) return nullptr;
    const uint64_t length = (bytes + alignment + kGranule - 1) / kGranule;
    // Each request starts where the one before should end, so that threads seldom compete for the same bits.
    uint64_t first = __atomic_fetch_add(&words_[1], length, __ATOMIC_RELAXED) % granules_;
    for (uint64_t passed = 0; passed <= granules_ + length;) {
      const uint64_t next = first + length > granules_ ? granules_ : claim(first, first + length);
      if (next == first) {
        __nvvm_membar_gl();
        const uint64_t start = reinterpret_cast<uint64_t>(data() + first * 2);
        uint64_t* memory = reinterpret_cast<uint64_t*>((start + alignment) & -alignment);
        memory[-2] = first;
        memory[-1] = first + length;
        return memory;
      }
      passed += next - first;
      first = next == granules_ ? 0 : next;
    }
    return nullptr;
  }

  void free(void* memory) {
    const uint64_t first = static_cast<uint64_t*>(memory)[-2], end = static_cast<uint64_t*>(memory)[-1];
    __nvvm_membar_gl();
    release(first, end);
  }

 private:
  uint64_t* bitmap() const { return words_ + 2; }
  uint64_t* data() const { return bitmap() + granules_ / 64; }

  /// The bits from `first` to `end` that lie in the word of `first`.
  static uint64_t maskOf(uint64_t first, uint64_t end) {
    return (end - first >= 64 ? ~uint64_t{0} : (uint64_t{1} << (end - first)) - 1) << first % 64;
  }

  void release(uint64_t first, uint64_t end) {
    for (; first < end; first = (first | 63) + 1) {
      __atomic_fetch_and(&bitmap()[first / 64], ~maskOf(first, end), __ATOMIC_RELAXED);
    }
  }

  /// Gives `first` if it took all the granules, else the granule after one that is in use.
  uint64_t claim(uint64_t first, uint64_t end) {
    for (uint64_t at = first; at < end; at = (at | 63) + 1) {
      uint64_t& word = bitmap()[at / 64];
      const uint64_t mask = maskOf(at, end), taken = __atomic_fetch_or(&word, mask, __ATOMIC_RELAXED) & mask;
      if (!taken) continue;
      __atomic_fetch_and(&word, ~mask | taken, __ATOMIC_RELAXED);
      release(first, at);
      return (at | 63) + 1 - __builtin_clzll(taken);
    }
    return first;
  }

  uint64_t* words_ = (uint64_t*)__rewarp_heap;
  /// A multiple of 128, which keeps the granules aligned.
  uint64_t granules_ = words_[0] < 16 ? 0 : (words_[0] - 16) / (128 * kGranule + 16) * 128;
};

}  // namespace

extern "C" {

int vprintf(const char* format, const char* arguments) {
  if (!format) return -1;
  RecordBuffer& buffer = records();
  RecordWriter writer{nullptr, 0};
  uint64_t start = 0;
  int count = 0;
  // A loop of two rounds, to measure and then to write, halves the code. If anything but its counter could end it, GPUs
  // would take it for one that waits, and run the whole kernel in their slower form.
#pragma nounroll
  for (int round = 0; round < 2; ++round) {
    count = writer.putAll(format, arguments);
    if (round != 0) continue;
    start = addInSystem(buffer.reserved, writer.size);
    writer = {reinterpret_cast<char*>(&buffer + 1) + start, start + writer.size <= buffer.capacity ? writer.size : 0};
  }
  if (start > buffer.capacity) return count;
  publish(*reinterpret_cast<uint64_t*>(writer.record), writer.limit != 0 ? uint64_t{writer.limit} : kOverflowed);
  return count;
}

void __assertfail(const char* message, const char* file, unsigned line, const char* function, size_t) {
  const uint32_t index = __atomic_fetch_add(&records().assertsClaimed, 1, __ATOMIC_RELAXED);
  if (index < kAssertRecords) {
    AssertRecord& record = records().asserts[index];
    record.message = reinterpret_cast<uint64_t>(message);
    record.file = reinterpret_cast<uint64_t>(file);
    record.function = reinterpret_cast<uint64_t>(function);
    record.line = line;
    record.block[0] = __nvvm_read_ptx_sreg_ctaid_x();
    record.block[1] = __nvvm_read_ptx_sreg_ctaid_y();
    record.block[2] = __nvvm_read_ptx_sreg_ctaid_z();
    record.thread[0] = __nvvm_read_ptx_sreg_tid_x();
    record.thread[1] = __nvvm_read_ptx_sreg_tid_y();
    record.thread[2] = __nvvm_read_ptx_sreg_tid_z();
    publish(record.finished, 1U);
  }
  asm volatile("trap.rewarp::assert;" ::: "memory");
}

void* malloc(size_t bytes) { return Heap().allocate(bytes, Heap::kGranule); }

void* __cuda_syscall_aligned_malloc(size_t bytes, size_t alignment) {
  if (alignment & (alignment - 1)) return nullptr;
  return Heap().allocate(bytes, alignment > Heap::kGranule ? alignment : Heap::kGranule);
}

void free(void* memory) {
  if (memory) Heap().free(memory);
}

/// The runtime makes a conditional handle the address of the word that decides its node.
void cudaGraphSetConditional(uint64_t handle, unsigned value) { *reinterpret_cast<volatile unsigned*>(handle) = value; }

}  // extern "C"
