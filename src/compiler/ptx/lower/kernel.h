#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/ptx/body.h"
#include "compiler/ptx/linker.h"

namespace rewarp::ptx {

/// Lowers one kernel and all that it calls, and holds what those functions share.
class KernelLowering {
 public:
  KernelLowering(const Linker& linker, const KernelSignature& signature) : linker_(linker), signature_(signature) {}

  ir::Program run(const Symbol& entry);

  const Linker& linker() const { return linker_; }
  const KernelSignature& signature() const { return signature_; }

  /// Each gives an index into the ir::Program, and adds the entry if it is new.
  uint32_t functionIndex(const Symbol& function);
  uint32_t variableIndex(std::string_view name);
  uint32_t trapIndex(Status status, std::string message);

  /// Makes room for a static .shared variable.
  uint32_t allocateShared(const Declaration& variable, const Position& use);
  uint32_t sharedOffset(const Symbol& variable, const Position& use);
  /// The shared memory that NVIDIA's driver reserves for cooperative groups of more than a warp.
  uint32_t groupScratchOffset();
  /// Has a constant of the current function set to the start of dynamic shared memory, once that is known.
  void bindToDynamicShared(ir::Value constant, uint32_t alignment);

 private:
  const Linker& linker_;
  const KernelSignature& signature_;
  ir::Program program_;
  std::vector<const Symbol*> functions_;
  std::unordered_map<const Symbol*, uint32_t> places_;  ///< A function's index or a shared variable's offset.
  std::vector<std::pair<size_t, ir::Value>> dynamicSharedUses_;
  std::optional<uint32_t> groupScratch_;
  uint32_t dynamicSharedAlignment_ = 1;
};

}  // namespace rewarp::ptx
