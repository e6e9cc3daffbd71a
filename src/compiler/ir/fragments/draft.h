#pragma once

#include <map>
#include <optional>

#include "compiler/ir/analysis/graph.h"
#include "compiler/ir/fragments/layout.h"

namespace rewarp::ir {

/// Just before an instruction. Of two places that dominate a third, the greater is the nearer.
struct Place {
  BlockId block = 0;
  size_t index = 0;

  auto operator<=>(const Place&) const = default;
};

/// Code that is to be added at any places of a function. Until `finish`, the function's own instructions stay where
/// they are, so that what is known of them holds.
class Draft {
 public:
  Draft(Function& function, std::vector<bool> wholeBlocks);

  Function& function() const { return function_; }
  bool isWhole(BlockId block) const { return whole_[block]; }
  /// Null for a constant.
  const Inst* definitionOf(Value value) const { return definitions_.inst[value]; }
  /// Where a value that is no constant is defined.
  Place placeOf(Value value) const;
  /// The first place at which all of these are defined.
  Place after(const std::vector<Value>& values) const;

  /// Appends to the code for a place.
  Builder at(Place place);
  /// Appends to the code that comes between a block's phis and that for its first place.
  Builder afterPhis(BlockId block);
  void addPhi(BlockId block, Inst phi) { phis_[block].push_back(std::move(phi)); }

  /// Adds the code, and leaves out the function's own instructions of that operation.
  void finish(std::optional<Op> replaced = {});

 private:
  Builder builderFor(std::map<Place, BlockId>& code, Place place);

  Function& function_;
  const std::vector<bool> whole_;
  const Definitions definitions_;
  /// The code waits in blocks beyond the function's own.
  std::map<Place, BlockId> code_, firstCode_;
  std::vector<std::vector<Inst>> phis_;
};

}  // namespace rewarp::ir
