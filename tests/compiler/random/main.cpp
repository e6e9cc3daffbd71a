// random_programs FIRST END runs the programs of those seeds on the CUDA driver. random_programs SEED prints one.
// With --pointers, --fragments or --subnormals first, they are the programs about generic pointers, matrix fragments or
// tiny singles.

#include <cuda.h>

#include <algorithm>
#include <cstdio>

#include "generator.h"
#include "support/error.h"
#include "support/library.h"

namespace rewarp::test {
namespace {

#define NAME_OF(function) #function
#define CALL(function, ...) check(driver().require<decltype(function)>(NAME_OF(function))(__VA_ARGS__), #function)

const Library& driver() {
  static const Library library("libcuda.so.1");
  return library;
}

void check(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) fail(Status::Internal, "{} gave {}", call, static_cast<int>(result));
}

std::vector<uint8_t> run(RandomProgram& program) {
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  CUdeviceptr input = 0, output = 0;
  std::vector<uint8_t> result(program.expected.size());
  CALL(cuModuleLoadData, &module, program.ptx.c_str());
  CALL(cuModuleGetFunction, &kernel, module, "run");
  CALL(cuMemAlloc, &input, program.input.size());
  CALL(cuMemAlloc, &output, result.size());
  CALL(cuMemcpyHtoD, input, program.input.data(), program.input.size());
  CALL(cuMemcpyHtoD, output, result.data(), result.size());
  void* arguments[] = {&input, &output, &program.scalar};
  const auto [x, y, z] = program.block;
  CALL(cuLaunchKernel, kernel, program.blocks, 1, 1, x, y, z, 0, nullptr, arguments, nullptr);
  CALL(cuMemcpyDtoH, result.data(), output, result.size());
  CALL(cuMemFree, input);
  CALL(cuMemFree, output);
  CALL(cuModuleUnload, module);
  return result;
}

int checkSeeds(RandomProgram (*generate)(uint64_t), uint64_t seed, uint64_t end) try {
  CUcontext context = nullptr;
  CALL(cuInit, 0);
  CALL(cuDevicePrimaryCtxRetain, &context, 0);
  CALL(cuCtxSetCurrent, context);
  int failures = 0;
  for (; seed < end; ++seed) {
    RandomProgram program = generate(seed);
    const std::vector<uint8_t> result = run(program);
    const auto [got, wanted] = std::mismatch(result.begin(), result.end(), program.expected.begin());
    if (got == result.end()) continue;
    std::puts(format("seed {}: byte {} is {}, not {}", seed, got - result.begin(), *got, *wanted).c_str());
    ++failures;
  }
  std::puts(format("{} programs failed", failures).c_str());
  return failures == 0 ? 0 : 1;
} catch (const Error& error) {
  std::puts(format("seed {}: {}", seed, error.what()).c_str());
  return 1;
}

}  // namespace
}  // namespace rewarp::test

int main(int count, char** words) {
  using namespace rewarp::test;
  const std::string option = count > 1 ? words[1] : "";
  const auto generate = option == "--pointers"     ? generatePointerProgram
                        : option == "--fragments"  ? generateFragmentProgram
                        : option == "--subnormals" ? generateSubnormalProgram
                                                   : generateProgram;
  if (generate != generateProgram) --count, ++words;
  if (count == 3) return checkSeeds(generate, std::stoull(words[1]), std::stoull(words[2]));
  const char* usage = "usage: random_programs [--pointers|--fragments|--subnormals] FIRST [END]\n";
  std::fputs(count == 2 ? generate(std::stoull(words[1])).ptx.c_str() : usage, stdout);
  return count == 2 ? 0 : 2;
}
