// particles PARTICLES.ptx GENERIC.ptx [kill]: a 32-bit program that uses the driver as games of the PhysX era do.
#include <cstring>
#include <thread>
#include <vector>

#include "particles.h"

// After windows.h.
#include <tlhelp32.h>

namespace {

using Handle = unsigned;

HMODULE driver;

#define CU(name, ...) EXPECT(call(driver, #name __VA_OPT__(, ) __VA_ARGS__) == 0)

void simulate(const std::string& ptx, int seed) {
  Simulation expected(seed);
  Handle module = 0;
  CU(cuModuleLoadFatBinary, &module, OldFatBinary(ptx.c_str()).header);
  Handle step = 0, texture = 0, stream = 0;
  unsigned particles = 0, massMemory = 0, field = 0, counter = 0, bytes = 0;
  Particle* found = nullptr;
  CU(cuModuleGetFunction, &step, module, "step");
  CU(cuModuleGetTexRef, &texture, module, "masses");
  CU(cuModuleGetGlobal, &counter, nullptr, module, "bounces");
  CU(cuModuleGetGlobal, &field, &bytes, module, "field");
  EXPECT(bytes == sizeof kField);
  CU(cuStreamCreate, &stream, 0);
  CU(cuMemAllocHost, &found, kCount * sizeof(Particle));
  CU(cuMemAlloc, &particles, kCount * sizeof(Particle));
  CU(cuMemAlloc, &massMemory, kCount * sizeof(float));
  CU(cuMemcpyHtoD, field, kField, sizeof kField);
  CU(cuMemcpyHtoD, massMemory, expected.masses.data(), kCount * sizeof(float));
  CU(cuMemcpyHtoDAsync, particles, expected.particles.data(), kCount * sizeof(Particle), stream);
  CU(cuTexRefSetFormat, texture, 0x20, 1);
  CU(cuTexRefSetAddress, nullptr, texture, massMemory, kCount * sizeof(float));
  for (int i = 0; i < kSteps; ++i) {
    CU(cuParamSetTexRef, step, -1, texture);
    CU(cuParamSeti, step, 0, particles);
    CU(cuParamSetf, step, 4, kTime);
    CU(cuParamSetSize, step, 8);
    CU(cuFuncSetBlockShape, step, kBlock, 1, 1);
    CU(cuFuncSetSharedSize, step, kBlock * sizeof(float));
    CU(cuLaunchGridAsync, step, kCount / kBlock, 1, stream);
    expected.step();
  }
  CU(cuMemcpyDtoHAsync, found, particles, kCount * sizeof(Particle), stream);
  CU(cuStreamSynchronize, stream);
  unsigned counted = 0;
  CU(cuMemcpyDtoH, &counted, counter, sizeof counted);
  expected.expect(found, counted);
  CU(cuMemFreeHost, found);
}

void useGenericAddresses(const char* path) {
  Handle module = 0, gather = 0;
  unsigned words = 0, values[2] = {1, 0};
  unsigned char factor = 2;
  void* arguments[] = {&words, &factor};
  CU(cuModuleLoad, &module, path);
  CU(cuModuleGetFunction, &gather, module, "gather");
  CU(cuMemAlloc_v2, &words, sizeof values);
  CU(cuMemcpyHtoD_v2, words, values, sizeof values);
  CU(cuLaunchKernel, gather, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr);
  CU(cuMemcpyDtoH_v2, values, words, sizeof values);
  EXPECT(values[1] == 2 * 4321);
}

void copyThroughAnArray() {
  constexpr unsigned kHost = 1, kArray = 3, kBytes = 1;
  const unsigned shape[] = {3, 2, kBytes, 1};
  unsigned described[4] = {};
  Handle array = 0;
  CU(cuArrayCreate, &array, shape);
  CU(cuArrayGetDescriptor, described, array);
  EXPECT(std::memcmp(described, shape, sizeof shape) == 0);
  char in[] = "....xabcxdef", out[] = "----------";
  const uintptr_t there[] = {1, 1, kHost, reinterpret_cast<uintptr_t>(in), 0, 0, 4, 0, 0, kArray, 0, 0, array, 0, 3, 2};
  const uintptr_t back[] = {0, 0, kArray, 0, 0, array, 0, 0, 0, kHost, reinterpret_cast<uintptr_t>(out), 0, 0, 5, 3, 2};
  CU(cuMemcpy2D, there);
  CU(cuMemcpy2D, back);
  EXPECT(std::strcmp(out, "abc--def--") == 0);
}

// Only neighbours that have been joined again can hold the last block.
void reuseAllMemory() {
  unsigned free = 0, total = 0, thirds[3], whole = 0;
  CU(cuMemGetInfo, &free, &total);
  for (unsigned& third : thirds) CU(cuMemAlloc, &third, free / 10 * 3);
  EXPECT(call(driver, "cuMemAlloc", &whole, free / 10 * 3) == 2);
  for (const int index : {0, 2, 1}) CU(cuMemFree, thirds[index]);
  CU(cuMemAlloc, &whole, free / 10 * 9);
  CU(cuMemFree, whole);
}

void findGpuAsPhysXDoes() {
  const auto query =
      reinterpret_cast<void* (*)(unsigned)>(GetProcAddress(LoadLibraryA("nvapi.dll"), "nvapi_QueryInterface"));
  unsigned topology[18] = {sizeof topology | 1 << 16};
  EXPECT(query != nullptr && reinterpret_cast<int (*)()>(query(0x0150e828))() == 0);
  EXPECT(reinterpret_cast<int (*)(void*)>(query(0x5786cc6e))(topology) == 0 && topology[1] == 1 &&
         (topology[3] & 1) != 0);
  EXPECT(query(1) == nullptr);
}

void killOwnHelper() {
  const HANDLE processes = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
  PROCESSENTRY32 entry{sizeof entry};
  EXPECT(Process32First(processes, &entry));
  while (entry.th32ParentProcessID != GetCurrentProcessId() || std::strcmp(entry.szExeFile, "rewarp-host.exe") != 0) {
    EXPECT(Process32Next(processes, &entry));
  }
  const HANDLE helper = OpenProcess(PROCESS_TERMINATE | SYNCHRONIZE, FALSE, entry.th32ProcessID);
  EXPECT(TerminateProcess(helper, 1) && WaitForSingleObject(helper, INFINITE) == WAIT_OBJECT_0);
}

/// One thread is waiting for a kernel that never ends when the helper dies.
void surviveTheHelper(Handle context) {
  Handle module = 0, spin = 0;
  CU(cuModuleLoadData, &module,
     ".version 1.4\n.target sm_10\n.global .u32 flag;\n.entry spin { .reg .u32 r; .reg .pred p;\n"
     "again: ld.volatile.global.u32 r, [flag]; setp.eq.u32 p, r, 0; @p bra again; exit; }");
  CU(cuModuleGetFunction, &spin, module, "spin");
  CU(cuFuncSetBlockShape, spin, 1, 1, 1);
  CU(cuLaunch, spin);
  std::thread killer([] { Sleep(200), killOwnHelper(); });
  EXPECT(call(driver, "cuCtxSynchronize") != 0);
  killer.join();
  EXPECT(call(driver, "cuCtxDestroy", context) != 0);
  std::thread([] { EXPECT(call(driver, "cuInit", 0) != 0); }).join();
}

}  // namespace

int main(int count, char** words) {
  EXPECT(count >= 3 && (driver = LoadLibraryA("nvcuda.dll")) != nullptr);
  findGpuAsPhysXDoes();
  CU(cuInit, 0);
  const std::string ptx = contentOf(words[1]);
  Handle context = 0;
  for (int round = 0; round < 2; ++round) {
    if (context != 0) CU(cuCtxDestroy, context);
    CU(cuCtxCreate, &context, 0, 0);
    CU(cuCtxPopCurrent, nullptr);
    std::thread([&] {
      CU(cuCtxPushCurrent, context);
      simulate(ptx, round);
      CU(cuCtxPopCurrent, nullptr);
    }).join();
  }
  CU(cuCtxPushCurrent, context);
  useGenericAddresses(words[2]);
  copyThroughAnArray();
  reuseAllMemory();
  if (count > 3) surviveTheHelper(context);
  std::puts("right");
}
