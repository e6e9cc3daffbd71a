#pragma once

#include <map>

#include "compiler/codegen/llvm/value.h"
#include "compiler/ir/ir.h"

namespace rewarp::codegen::cpu {

class AddressedAccess;

/// A load that straddles two recent stores must wait until both have reached the cache. Once a scan's warps are merged,
/// it does that at each step: `s[t] = x; x += s[t - 1];`. So this remembers which vectors lie where in shared memory,
/// and such a load becomes a shuffle of them.
class Forwarding {
 public:
  /// Sees every access, in the order in which they are emitted. Says whether it was a load, and is done.
  bool serve(const AddressedAccess& access);

 private:
  /// A lane of a stored vector.
  struct Word {
    llvm::Value vector;
    int lane;
    ir::BlockId block;
  };

  bool load(const AddressedAccess& access, int64_t first) const;

  std::map<int64_t, Word> words_;  ///< By their index in shared memory.
};

}  // namespace rewarp::codegen::cpu
