// The compiler's code is right where some versions' is not: generic addresses, scalar registers in a loop, and a stack.
#include "tools/check/probes/kernels.h"

namespace {

using namespace rewarp::probe;

constexpr unsigned kThreads = 32;

template <class Function>
std::vector<unsigned> forEachThread(const Function& function) {
  std::vector<unsigned> values;
  for (unsigned thread = 0; thread < kThreads; ++thread) values.push_back(function(thread));
  return values;
}

unsigned mixed(unsigned value, unsigned rounds, unsigned scalar) {
  for (unsigned round = 0; round < rounds; ++round) {
    value = value * 3 + scalar;
    scalar = scalar * 5 + 1;
    value ^= scalar;
  }
  return value;
}

void recurseTo(CUdeviceptr out, unsigned depth) {
  launch("recurse", {.threads = kThreads}, out, depth);
  const auto sumDownFrom = [&](unsigned thread) { return (depth + thread) * (depth + thread + 1) / 2; };
  expectWords(out, forEachThread(sumDownFrom), "a recursion goes wrong");
}

}  // namespace

int main() {
  const std::string device = openDevice();
  const CUdeviceptr out = upload(std::vector<unsigned>(kThreads));
  launch("reverseThroughGenericPointer", {.threads = kThreads}, out, 1U);
  expectWords(out, forEachThread([](unsigned thread) { return 31 - thread; }), "a generic address goes astray");

  constexpr unsigned kRounds = 10000, kSeed = 7;
  launch("mixWithScalar", {.threads = kThreads}, out, kRounds, kSeed);
  expectWords(out, forEachThread([](unsigned thread) { return mixed(thread, kRounds, kSeed); }),
              "a scalar register is read too early");

  recurseTo(out, 0);
  REQUIRE(cuCtxSetLimit, CU_LIMIT_STACK_SIZE, 128 << 10);
  recurseTo(out, 1000);
  std::puts(device.c_str());
}
