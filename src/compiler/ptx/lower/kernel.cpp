#include "compiler/ptx/lower/kernel.h"

#include <algorithm>

#include "compiler/ptx/bounds.h"
#include "compiler/ptx/lower/emitter.h"
#include "support/bits.h"

namespace rewarp::ptx {

ir::Program KernelLowering::run(const Symbol& entry) {
  program_.name = signature_.name;
  program_.parameterBytes = signature_.parameterBytes;
  program_.maxThreads = signature_.maxThreads;
  FormCache forms;
  functionIndex(entry);
  while (program_.functions.size() < functions_.size()) {
    const Symbol& symbol = *functions_[program_.functions.size()];
    const Body body = parseBody(*symbol.function, symbol.module->at(*symbol.function->body, signature_.name), forms);
    ir::Function function{.name = symbol.name};
    Emitter(*this, symbol, body, function).run();
    program_.functions.push_back(std::move(function));
  }
  program_.sharedBytes = static_cast<uint32_t>(alignUp(program_.sharedBytes, dynamicSharedAlignment_));
  for (const auto& [function, value] : dynamicSharedUses_) {
    program_.functions[function].values[value].bits = program_.sharedBytes;
  }
  return std::move(program_);
}

uint32_t KernelLowering::functionIndex(const Symbol& function) {
  const auto [entry, fresh] = places_.emplace(&function, functions_.size());
  if (fresh) functions_.push_back(&function);
  return entry->second;
}

uint32_t KernelLowering::variableIndex(std::string_view name) {
  std::vector<std::string>& names = program_.variables;
  const auto index = static_cast<uint32_t>(std::ranges::find(names, name) - names.begin());
  if (index == names.size()) names.emplace_back(name);
  return index;
}

uint32_t KernelLowering::trapIndex(Status status, std::string message) {
  std::vector<ir::Trap>& traps = program_.traps;
  const auto index = static_cast<uint32_t>(std::ranges::find(traps, message, &ir::Trap::message) - traps.begin());
  if (index == traps.size()) traps.push_back({status, std::move(message)});
  return index;
}

uint32_t KernelLowering::allocateShared(const Declaration& variable, const Position& use) {
  const uint64_t offset = alignUp(program_.sharedBytes, variable.alignment), end = offset + variable.bytes();
  if (end > kMaxSharedBytes) use.reject(format("the shared variables take more than {} bytes", kMaxSharedBytes));
  program_.sharedBytes = static_cast<uint32_t>(end);
  return static_cast<uint32_t>(offset);
}

uint32_t KernelLowering::sharedOffset(const Symbol& variable, const Position& use) {
  const auto [entry, fresh] = places_.try_emplace(&variable);
  if (fresh) entry->second = allocateShared(*variable.variable, use);
  return entry->second;
}

uint32_t KernelLowering::groupScratchOffset() {
  // Their header needs 288 bytes: some barriers, and a word for each warp.
  constexpr uint32_t kBytes = 512, kAlignment = 16;
  if (!groupScratch_) {
    groupScratch_ = static_cast<uint32_t>(alignUp(program_.sharedBytes, kAlignment));
    program_.sharedBytes = *groupScratch_ + kBytes;
  }
  return *groupScratch_;
}

void KernelLowering::bindToDynamicShared(ir::Value constant, uint32_t alignment) {
  // Programs read this memory as 16-byte vectors whatever type they declared it with.
  dynamicSharedAlignment_ = std::max({dynamicSharedAlignment_, alignment, 16U});
  dynamicSharedUses_.emplace_back(program_.functions.size(), constant);
}

}  // namespace rewarp::ptx
