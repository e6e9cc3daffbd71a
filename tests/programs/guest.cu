// A program must not be able to tell that its driver compiles and runs kernels inside it: not by its signals, children,
// stacks, limits or memory.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cfenv>
#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <thread>
#include <vector>

#include "cases.h"
#include "driver_function.h"

// A loop and 32 warps, so that every tier but the interpreter compiles it.
__global__ void iterate(unsigned* values, int rounds) {
  unsigned value = threadIdx.x;
  for (int round = 0; round < rounds; ++round) value = 3 * value + 1;
  values[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

void startDriver() { CHECK(cudaFree(managed<int>(1))); }

void compute() {
  unsigned* values = managed<unsigned>(2048);
  iterate<<<2, 1024>>>(values, 2);
  finish();
  EXPECT_EQ(values[2047], 9 * 1023 + 4);
  CHECK(cudaFree(values));
}

/// Runs `disturb` again and again on another thread, for its own lifetime.
class Meanwhile {
 public:
  explicit Meanwhile(void (*disturb)())
      : thread_([this, disturb] {
          while (!stop_) disturb();
        }) {}
  ~Meanwhile() {
    stop_ = true;
    thread_.join();
  }

 private:
  std::atomic<bool> stop_{false};
  std::thread thread_;
};

void touchNowhere() {
  int* volatile nowhere = reinterpret_cast<int*>(32);
  *nowhere = 1;
}

__global__ void increment(unsigned* count) { atomicAdd(count, 1); }

// As a collector's write barrier does.
CASE(handler_repairs_faults_during_launches) {
  static void* page = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  static std::atomic<bool> maskWasKept{true};
  struct sigaction repair{};
  sigaddset(&repair.sa_mask, SIGUSR1);
  repair.sa_handler = [](int) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    if (!sigismember(&blocked, SIGUSR1)) maskWasKept = false;
    mprotect(page, 4096, PROT_READ | PROT_WRITE);
  };
  sigaction(SIGSEGV, &repair, nullptr);
  unsigned* count = managed<unsigned>(1);
  const Meanwhile collector([] {
    mprotect(page, 4096, PROT_NONE);
    *static_cast<volatile char*>(page) = 1;
  });
  for (int i = 0; i < 5000; ++i) increment<<<1, 1>>>(count);
  finish();
  EXPECT_EQ(*count, 5000);
  EXPECT_EQ(maskWasKept, true);
}

__global__ void faultWhenTold(volatile int* flags, int* nowhere) {
  flags[0] = 1;
  __threadfence_system();
  while (flags[1] == 0) continue;
  *nowhere = 1;
}

CASE(fault_after_a_handler_has_jumped) {
  static sigjmp_buf back;
  static const pthread_t prober = pthread_self();
  std::signal(SIGSEGV, [](int) { pthread_equal(pthread_self(), prober) ? siglongjmp(back, 1) : _exit(9); });
  volatile int* flags = nullptr;
  CHECK(cudaHostAlloc(&flags, 2 * sizeof(int), cudaHostAllocMapped));
  flags[0] = flags[1] = 0;
  faultWhenTold<<<1, 1>>>(flags, reinterpret_cast<int*>(16));
  while (flags[0] == 0) cudaStreamQuery(nullptr);
  for (volatile int probes = 0; probes < 3; ++probes) {
    if (sigsetjmp(back, 1) == 0) touchNowhere();
  }
  flags[1] = 1;
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}

CASE(later_handler_calls_the_earlier) {
  static sigjmp_buf back;
  static struct sigaction earlier;
  static volatile int passedOn = 0;
  std::signal(SIGSEGV, [](int) { siglongjmp(back, 1); });
  compute();
  struct sigaction later{};
  later.sa_flags = SA_SIGINFO;
  later.sa_sigaction = [](int signal, siginfo_t* info, void* context) {
    passedOn = passedOn + 1;
    (earlier.sa_flags & SA_SIGINFO) != 0 ? earlier.sa_sigaction(signal, info, context) : earlier.sa_handler(signal);
  };
  sigaction(SIGSEGV, &later, &earlier);
  for (volatile int round = 1; round <= 3; ++round) {
    compute();
    if (sigsetjmp(back, 1) == 0) touchNowhere();
    EXPECT_EQ(passedOn, round);
  }
}

void onStackOf(size_t bytes, void (*body)()) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, bytes);
  pthread_t thread;
  const auto run = [](void* function) -> void* { return reinterpret_cast<void (*)()>(function)(), nullptr; };
  EXPECT_EQ(pthread_create(&thread, &attributes, run, reinterpret_cast<void*>(body)), 0);
  pthread_join(thread, nullptr);
}

CASE(threads_keep_their_whole_stack) {
  compute();
  onStackOf(128 << 10, [] {
    volatile char buffer[104 << 10];
    for (int i = sizeof buffer - 1; i >= 0; i -= 512) buffer[i] = 1;
    EXPECT_EQ(buffer[511], 1);
  });
}

constexpr int kSteps = 512;

// Each address is computed from the one before.
__global__ void walk(const int* data, long long stride, int* sums) {
  const int* at = data + sums[threadIdx.x];
  int sum = 0;
#pragma unroll
  for (int i = 0; i < kSteps; ++i, at += stride) sum += *at;
  sums[threadIdx.x] = sum;
}

CASE(cold_launch_from_a_small_stack) {
  startDriver();
  onStackOf(128 << 10, [] {
    int *data = managed<int>(2 * kSteps), *sums = managed<int>(32);
    data[2 * kSteps - 2] = 5;
    walk<<<1, 32>>>(data, 2, sums);
    finish();
    EXPECT_EQ(sums[31], 5);
  });
}

__global__ void divideConstants(float* quotient) { asm("div.rn.f32 %0, 0f3F800000, 0f40400000;" : "=f"(*quotient)); }

CASE(cold_launch_ignores_the_rounding_mode) {
  float* quotient = managed<float>(1);
  std::fesetround(FE_DOWNWARD);
  divideConstants<<<1, 1>>>(quotient);
  finish();
  EXPECT_EQ(*quotient, 0x1.555556p-2F);
}

// A terminal signals the whole process group.
CASE(cold_launch_survives_ctrl_c) {
  setpgid(0, 0);
  EXPECT_EQ(getpgrp(), getpid());
  std::signal(SIGINT, [](int) {});
  startDriver();
  const Meanwhile keyboard([] {
    kill(0, SIGINT);
    usleep(2000);
  });
  compute();
}

CASE(cold_launch_shows_no_child) {
  static std::atomic<int> signals{0};
  startDriver();
  std::signal(SIGCHLD, [](int) { ++signals; });
  const Meanwhile reaper([] {
    EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1);
    EXPECT_EQ(errno, ECHILD);
    usleep(1000);
  });
  compute();
  EXPECT_EQ(signals, 0);
}

// Such children would hold a pipe to the compiler open.
CASE(cold_launch_beside_forks) {
  static int untilExit[2];
  EXPECT_EQ(pipe(untilExit), 0);
  startDriver();
  const Meanwhile forker([] {
    static int children = 0;
    if (++children < 100 && fork() == 0) {
      close(untilExit[1]);
      char byte;
      _exit(read(untilExit[0], &byte, 1));
    }
    usleep(2000);
  });
  compute();
}

void limit(int resource, rlim_t most) {
  const rlimit both{most, most};
  EXPECT_EQ(setrlimit(static_cast<__rlimit_resource>(resource), &both), 0);
}

/// For a limit under which the compiler may not run: the launch must work, or fail and leave the driver usable.
void computeOrBeRefused() {
  unsigned* values = managed<unsigned>(2048);
  iterate<<<2, 1024>>>(values, 2);
  const cudaError_t launched = cudaGetLastError();
  finish();
  EXPECT_EQ(values[2047], launched == cudaSuccess ? 9 * 1023 + 4 : 0);
}

size_t processBytes(bool resident) {
  size_t pages[2] = {};
  std::FILE* file = std::fopen("/proc/self/statm", "r");
  EXPECT_EQ(std::fscanf(file, "%zu %zu", &pages[0], &pages[1]), 2);
  std::fclose(file);
  return pages[resident] * 4096;
}

CASE(cold_limit_on_file_size) {
  startDriver();
  limit(RLIMIT_FSIZE, 100);
  compute();
}

CASE(cold_limit_on_address_space) {
  constexpr size_t kRoom = size_t{20} << 30;
  startDriver();
  limit(RLIMIT_AS, processBytes(false) + kRoom);
  compute();
  const size_t nearlyAll = kRoom - (size_t{1} << 30) - std::thread::hardware_concurrency() * (size_t{128} << 20);
  EXPECT_EQ(mmap(nullptr, nearlyAll, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED, true);
}

CASE(cold_limit_on_address_space_is_tight) {
  startDriver();
  limit(RLIMIT_AS, processBytes(false) + (48 << 20));
  computeOrBeRefused();
}

CASE(cold_limit_on_open_files) {
  startDriver();
  limit(RLIMIT_NOFILE, 64);
  while (open("/dev/null", O_RDONLY) >= 0) continue;
  computeOrBeRefused();
}

CASE(cold_limit_on_processes) {
  constexpr uid_t kNobody = 65534;
  startDriver();
  // The limit does not bind the administrator.
  if (getuid() == 0) EXPECT_EQ(setuid(kNobody), 0);
  limit(RLIMIT_NPROC, 1);
  computeOrBeRefused();
}

CASE(cold_launch_without_a_temporary_folder) {
  setenv("TMPDIR", "/proc/none", 1);
  compute();
}

CASE(cold_launch_with_closed_streams) {
  close(STDIN_FILENO);
  close(STDOUT_FILENO);
  compute();
}

CASE(rand_is_left_to_the_program) {
  std::srand(7);
  const int expected[] = {std::rand(), std::rand(), std::rand()};
  std::srand(7);
  EXPECT_EQ(std::rand(), expected[0]);
  startDriver();
  EXPECT_EQ(std::rand(), expected[1]);
  compute();
  EXPECT_EQ(std::rand(), expected[2]);
}

CASE(freed_memory_goes_back) {
  constexpr size_t kLive = 64 << 20, kEveryKept = 16;
  startDriver();
  const size_t before = processBytes(true);
  for (size_t bytes = 32 << 10; bytes <= 256 << 10; bytes *= 2) {
    std::vector<unsigned char*> buffers(kLive / bytes);
    for (unsigned char*& buffer : buffers) {
      CHECK(cudaMalloc(&buffer, bytes));
      CHECK(cudaMemset(buffer, 7, bytes));
    }
    for (size_t i = 0; i < buffers.size(); ++i) {
      if (i % kEveryKept != 0) CHECK(cudaFree(buffers[i]));
    }
    for (size_t i = 0; i < buffers.size(); i += kEveryKept) {
      unsigned char ends[2] = {};
      CHECK(cudaMemcpy2D(ends, 1, buffers[i], bytes - 1, 1, 2, cudaMemcpyDeviceToHost));
      EXPECT_EQ(ends[0] + ends[1], 14);
    }
  }
  EXPECT_EQ(processBytes(true) < before + kLive, true);
}

// They go straight to the driver, because NVIDIA's runtime may itself crash if it is used during an exit.
CASE(exit_while_other_threads_work) {
  static std::atomic<int> started;
  const auto work = [] {
    const auto fill = driverFunction<int(void*, unsigned, size_t, cudaStream_t)>("cuMemsetD32Async");
    const auto read = driverFunction<int(void*, void*, size_t, cudaStream_t)>("cuMemcpyDtoHAsync");
    int *device = managed<int>(1), value = 0;
    const cudaStream_t stream = newStream();
    ++started;
    while (fill(device, 7, 1, stream) == 0 && read(&value, device, sizeof value, stream) == 0) EXPECT_EQ(value, 7);
  };
  for (int i = 0; i < 8; ++i) std::thread(work).detach();
  while (started < 8) usleep(1000);
}

int main(int count, char** words) { return runCase(count, words); }
