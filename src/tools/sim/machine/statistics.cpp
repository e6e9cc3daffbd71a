#include "tools/sim/machine/statistics.h"

#include <fcntl.h>
#include <unistd.h>

#include "support/descriptor.h"
#include "support/environment.h"
#include "support/format.h"
#include "support/log.h"

namespace rewarp::sim {
namespace {

int openDestination() {
  const auto path = environment("REWARP_SIM_STATS");
  if (!path) return -1;
  const int file = *path == "stderr" ? fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3)
                                     : open(path->c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
  if (file < 0) warn(format("cannot write statistics to {}: {}", *path, lastSystemError()));
  return file;
}

std::string escaped(const std::string& text) {
  std::string result;
  for (const unsigned char c : text) {
    result += c < ' ' || c == '"' || c == '\\' ? format("\\u{:04x}", c) : std::string(1, static_cast<char>(c));
  }
  return result;
}

}  // namespace

void report(const Statistics& statistics, const std::string& kernel, const Gpu& gpu, const Launch& launch) {
  static const Descriptor& destination = *new Descriptor(openDestination());
  if (!destination) return;
  const auto [scalar, vector, memory, wait] = statistics.instructions;
  const std::string line = format(
      R"({{"kernel":"{}","gpu":"{}","waves":{},"lanes":{},"instructions":{},"scalar":{},"vector":{},"memory":{},)"
      R"("wait":{},"vgprs":{},"scratch":{},"lds":{},"host_bytes":{},"atomics":{},"compare_and_swaps":{}}})",
      escaped(kernel), gpu.name, statistics.waves, launch.lanes, scalar + vector + memory + wait, scalar, vector,
      memory, wait, launch.vectorRegisters + launch.accumulators, launch.scratchBytes, launch.ldsBytes,
      launch.hostBytes, launch.globalAtomics, launch.globalExchanges);
  if (!destination.writeAll(line + "\n")) warnOnce(format("cannot write statistics: {}", lastSystemError()));
}

}  // namespace rewarp::sim
