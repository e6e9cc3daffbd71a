#include <cstdio>

#include "cli/commands.h"
#include "cli/launch.h"
#include "support/error.h"
#include "support/self.h"

namespace rewarp::cli {
namespace {

// As shells report them.
constexpr int kExitNotExecutable = 126, kExitNotFound = 127;

int run(const Arguments& arguments) {
  adopt(launchVariables(settingsFrom(arguments)));
  try {
    replaceProcess(arguments.program);
  } catch (const Error& error) {
    std::fprintf(stderr, "rewarp: %s\n", error.what());
    return error.status() == Status::FileNotFound ? kExitNotFound : kExitNotExecutable;
  }
}

}  // namespace

Command runCommand() {
  return {.name = "run",
          .summary = "Run a CUDA program, and the programs that it starts, on an AMD GPU or the CPU",
          .examples = {"rewarp run -- ./app --size 1024", "rewarp run --device cpu -- python train.py"},
          .options = allSettingOptions(),
          .takesProgram = true,
          .run = run};
}

}  // namespace rewarp::cli
