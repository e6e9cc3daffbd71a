#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/sim/gpu.h"

namespace rewarp::sim {

struct Disassembly {
  unsigned words = 0;
  std::string text;
};

/// Some instructions from the start of `code`, in order; none if the first is invalid. For one thread at a time.
std::vector<Disassembly> disassemble(const Gpu& gpu, unsigned lanes, std::span<const uint32_t> code);

}  // namespace rewarp::sim
