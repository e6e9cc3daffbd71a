// Any text must give either valid IR or a message about the text.

#include <cstdio>
#include <cstdlib>

#include "compiler/ir/prepare.h"
#include "compiler/ptx/program.h"
#include "support/error.h"

namespace {

template <class Step>
void expectNoInternalError(Step step) try {
  step();
} catch (const rewarp::Error& error) {
  if (error.status() != rewarp::Status::Internal) return;
  std::fprintf(stderr, "%s\n", error.what());
  std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace rewarp;
  expectNoInternalError([&] {
    const ptx::Program program({{"fuzz.ptx", std::string(data, size)}});
    for (const ptx::KernelSignature& kernel : program.kernels()) {
      expectNoInternalError([&] { ir::prepare(program.lower(kernel.name)); });
    }
  });
  return 0;
}
