// Loads, compiles and launches a kernel that uses shared memory, a barrier, a shuffle, a branch and an atomic.
#include "tools/check/probes/probe.h"

namespace {

constexpr unsigned kBlocks = 6, kThreads = 128;

// Each block reverses its part of the input. Thread i then adds twice its value and its neighbour's to out[i], unless i
// is a multiple of four.
constexpr const char* kPtx = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .entry mix(.param .u64 input, .param .u64 output) {
  .reg .b32 %thread, %index, %base, %slot;
  .reg .b64 %address;
  .reg .f32 %value, %neighbour;
  .reg .pred %idle;
  .shared .align 4 .b8 values[512];
  mov.u32 %thread, %tid.x;
  mov.u32 %index, %ctaid.x;
  mad.lo.u32 %index, %index, 128, %thread;
  ld.param.u64 %address, [input];
  mad.wide.u32 %address, %index, 4, %address;
  ld.f32 %value, [%address];
  mov.u32 %base, values;
  mad.lo.s32 %slot, %thread, 4, %base;
  st.shared.f32 [%slot], %value;
  bar.sync 0;
  sub.u32 %index, 127, %thread;
  mad.lo.s32 %slot, %index, 4, %base;
  ld.shared.f32 %value, [%slot];
  shfl.sync.bfly.b32 %neighbour, %value, 1, 31, -1;
  and.b32 %index, %thread, 3;
  setp.eq.u32 %idle, %index, 0;
  @%idle bra done;
  fma.rn.f32 %value, %value, 0f40000000, %neighbour;
  ld.param.u64 %address, [output];
  mad.wide.u32 %address, %thread, 4, %address;
  red.add.f32 [%address], %value;
done:
  ret;
})";

}  // namespace

int main() {
  using namespace rewarp::probe;
  const std::string device = openDevice();
  std::vector<float> values(kBlocks * kThreads), sums(kThreads);
  for (unsigned i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 1009);
  CUdeviceptr input = upload(values), output = upload(sums);
  for (unsigned i = 0; i < values.size(); ++i) {
    if (i % 4 != 0) sums[i % kThreads] += 2 * values[i ^ (kThreads - 1)] + values[i ^ (kThreads - 2)];
  }

  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  void* arguments[] = {&input, &output};
  REQUIRE(cuModuleLoadData, &module, kPtx);
  REQUIRE(cuModuleGetFunction, &kernel, module, "mix");
  REQUIRE(cuLaunchKernel, kernel, kBlocks, 1, 1, kThreads, 1, 1, 0, nullptr, arguments, nullptr);
  expectAt(output, sums);
  std::puts(device.c_str());
}
