#include "compiler/ir/fragments/draft.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/passes/edit.h"

namespace rewarp::ir {

Draft::Draft(Function& function, std::vector<bool> wholeBlocks)
    : function_(function), whole_(std::move(wholeBlocks)), definitions_(function), phis_(function.blocks.size()) {}

Place Draft::placeOf(Value value) const {
  const BlockId block = definitions_.block[value];
  return {block, static_cast<size_t>(definitions_.inst[value] - function_.blocks[block].insts.data())};
}

Place Draft::after(const std::vector<Value>& values) const {
  Place place;
  for (const Value value : values) {
    if (function_.isConstant(value)) continue;
    const auto [block, index] = placeOf(value);
    const bool isPhi = definitionOf(value)->op == Op::Phi;
    place = std::max(place, {block, isPhi ? countPhis(function_.blocks[block]) : index + 1});
  }
  return place;
}

Builder Draft::builderFor(std::map<Place, BlockId>& code, Place place) {
  const auto [entry, isNew] = code.try_emplace(place);
  if (isNew) entry->second = function_.addBlock();
  Builder builder(function_, entry->second);
  builder.at(function_.blocks[place.block].insts[place.index - (place.index > 0 ? 1 : 0)].position);
  return builder;
}

Builder Draft::at(Place place) { return builderFor(code_, place); }

Builder Draft::afterPhis(BlockId block) { return builderFor(firstCode_, {block, countPhis(function_.blocks[block])}); }

void Draft::finish(std::optional<Op> replaced) {
  for (BlockId block = 0; block < phis_.size(); ++block) {
    std::vector<Inst> own = std::exchange(function_.blocks[block].insts, std::move(phis_[block]));
    std::vector<Inst>& insts = function_.blocks[block].insts;
    for (size_t index = 0; index < own.size(); ++index) {
      for (const auto* code : {&firstCode_, &code_}) {
        const auto found = code->find({block, index});
        if (found != code->end()) std::ranges::move(function_.blocks[found->second].insts, std::back_inserter(insts));
      }
      if (own[index].op != replaced) insts.push_back(std::move(own[index]));
    }
  }
  function_.blocks.resize(phis_.size());
}

}  // namespace rewarp::ir
