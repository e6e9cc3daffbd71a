// A lane can load the words that it needs itself, if it knows the addresses that other lanes would have used. It
// fetches a few of those with shuffles, mostly before the loop, and finds the rest at constant distances from them:
//
//     a = Add rowOfLane, stage                        row = Shuffle rowOfLane, (lane that has my row)
//     w0 w1 w2 w3 = LoadMatrix a          becomes     ...
//                                                     w0 w1 w2 w3 = Load (Add row, stage)
//
// An address that is fetched is an *anchor*.

#include "compiler/ir/fragments/loads.h"

#include <algorithm>

#include "compiler/ir/passes/expand.h"

namespace rewarp::ir {
namespace {

/// For each warp. More than these are not worth a register all through a loop.
constexpr size_t kFewAnchors = 2;

bool isTransposed(const Inst& load) { return load.op == Op::LoadMatrix && MatrixAccess::of(load).transposed; }

bool mayChangeSharedMemory(const Inst& inst) {
  if (inst.op == Op::Store && inst.order == Order::Weak)
    return inst.space == Space::Shared || inst.space == Space::Generic;
  const bool orders = inst.op == Op::WarpSync || inst.op == Op::Fence || inst.order != Order::Weak;
  return orders || has(inst.op, kBarrier) || inst.op == Op::Call || inst.op == Op::StoreMatrix ||
         inst.op == Op::AwaitCopies;
}

bool haveSameTerms(const SplitAddress* one, const SplitAddress* other) {
  return one == other || (one->varying == other->varying && one->uniform == other->uniform);
}

/// How many of a lane's words lie side by side in a row of 16 bytes.
unsigned runOf(const Layout& layout) {
  if (layout.words.size() < 2) return layout.words == std::vector{Bit::T0} ? 2 : 1;
  if (layout.words[0] != Bit::T0) return 1;
  return layout.words[1] == Bit::T1 ? 4 : 2;
}

}  // namespace

bool FragmentLoader::canLoadTogether(const Fragment& fragment) const {
  const Inst* model = draft_.definitionOf(fragment[0]);
  if (model == nullptr) return false;
  const bool isPlain = model->op == Op::Load && model->space == Space::Shared && model->order == Order::Weak;
  Place first = draft_.placeOf(fragment[0]);
  if ((!isPlain && model->op != Op::LoadMatrix) || !draft_.isWhole(first.block)) return false;
  for (const Value word : fragment) {
    const Inst* load = draft_.definitionOf(word);
    if (load == nullptr || load->op != model->op || load->space != model->space || load->order != model->order ||
        isTransposed(*load) != isTransposed(*model) || draft_.placeOf(word).block != first.block) {
      return false;
    }
    first = std::min(first, draft_.placeOf(word));
  }
  const Inst* insts = draft_.function().blocks[first.block].insts.data();
  return std::none_of(insts + first.index, insts + draft_.after(fragment).index, mayChangeSharedMemory);
}

// Eight lanes give the rows of each matrix of a LoadMatrix. Lane 4g + t gets word t of row g or, if it is transposed,
// element g of rows 2t and 2t + 1.
FragmentLoader::Addresses FragmentLoader::addressesOf(const Fragment& fragment, const Layout& layout, unsigned word,
                                                      unsigned half) {
  Addresses addresses;
  for (unsigned lane = 0; lane < layout.laneCount(); ++lane) {
    const Layout::Position position = layout.positionOf(lane, word);
    const Inst& load = *draft_.definitionOf(fragment[position.word]);
    const auto result =
        static_cast<unsigned>(std::ranges::find(load.results, fragment[position.word]) - load.results.begin());
    unsigned source = position.lane, bytes = 4 * result;
    if (load.op == Op::LoadMatrix) {
      const unsigned group = position.lane % kWarpSize / 4, member = position.lane % 4;
      source = (position.lane & kWarpSize) + 8 * result + (isTransposed(load) ? 2 * member + half : group);
      bytes = isTransposed(load) ? 2 * group : 4 * member;
    }
    const Value address = load.args.back();
    if (!splits_.contains(address)) splits_[address] = SplitAddress::of(address, draft_, warp_, wave_);
    addresses.roots.push_back(&splits_[address]);
    addresses.lanes.push_back(source);
    addresses.bytes.push_back(bytes + splits_[address].constant);
  }
  return addresses;
}

/// If it is the same in all lanes.
std::optional<uint32_t> FragmentLoader::distance(const Addresses& from, const Addresses& to) const {
  std::optional<uint32_t> common;
  for (size_t lane = 0; lane < from.roots.size(); ++lane) {
    if (!haveSameTerms(from.roots[lane], to.roots[lane])) return std::nullopt;
    const unsigned start = from.lanes[lane], end = to.lanes[lane];
    if (start / kWarpSize != end / kWarpSize) return std::nullopt;
    uint32_t bytes = to.bytes[lane] - from.bytes[lane];
    for (const auto& [value, factor] : from.roots[lane]->varying) {
      const Shape& shape = warp_.shape(value);
      if (shape.groupOf(start) != shape.groupOf(end)) return std::nullopt;
      bytes += factor * (shape.offsets[end % kWarpSize] - shape.offsets[start % kWarpSize]);
    }
    if (common.value_or(bytes) != bytes) return std::nullopt;
    common = bytes;
  }
  return common;
}

/// The sum that other lanes hold. If it `hoists`, the shuffle comes as soon as the terms are known, and serves all
/// loads.
Value FragmentLoader::fetch(Place place, const Terms& terms, const LaneTable& lanes, bool hoists) {
  std::vector<Value> values;
  for (const auto& [value, factor] : terms) values.push_back(value);
  const Place home = draft_.after(values);
  const bool goesHome = hoists && draft_.isWhole(home.block);
  if (goesHome && hoisted_.contains({terms, lanes})) return hoisted_.at({terms, lanes});
  Builder b = draft_.at(goesHome ? home : place);
  const Value fetched = readLanes(b, emitSum(b, terms), lanes);
  if (goesHome) hoisted_[{terms, lanes}] = fetched;
  return fetched;
}

Value FragmentLoader::compute(Place place, const Addresses& addresses, bool hoists) {
  Builder b = draft_.at(place);
  Value address = kNone;
  for (auto root = addresses.roots.begin(); root != addresses.roots.end(); ++root) {
    const auto isSame = [&](const SplitAddress* other) { return haveSameTerms(*root, other); };
    if (std::any_of(addresses.roots.begin(), root, isSame)) continue;
    const Value fetched = fetch(place, (*root)->varying, addresses.lanes, hoists);
    const Value sum = b.emit(Op::Add, {fetched, emitSum(b, (*root)->uniform)});
    LaneTable wanted;
    for (const SplitAddress* each : addresses.roots) wanted.push_back(isSame(each) ? 1 : 0);
    address = address == kNone ? sum : b.select(b.emitWith(Op::NotEqual, lookUpLane(b, wanted), 0), sum, address);
  }
  // The constant comes last, where the instruction's own offset can take it.
  LaneTable beyondFirst = addresses.bytes;
  for (uint32_t& bytes : beyondFirst) bytes -= addresses.bytes[0];
  return b.emitWith(Op::Add, b.emit(Op::Add, {address, lookUpLane(b, beyondFirst)}), addresses.bytes[0]);
}

std::optional<Fragment> FragmentLoader::load(const Fragment& fragment, const Layout& layout) {
  if (!canLoadTogether(fragment)) return std::nullopt;
  const Inst& model = *draft_.definitionOf(fragment[0]);
  const bool transposed = isTransposed(model);
  const unsigned run = model.op == Op::LoadMatrix && !transposed ? runOf(layout) : 1;

  struct Access {
    size_t anchor;
    uint32_t distance;
  };
  std::vector<Addresses> anchors;
  std::vector<Access> accesses;
  for (unsigned word = 0; word < layout.wordCount(); word += run) {
    for (unsigned half = 0; half < (transposed ? 2 : 1); ++half) {
      const Addresses addresses = addressesOf(fragment, layout, word, half);
      size_t anchor = 0;
      while (anchor < anchors.size() && !distance(anchors[anchor], addresses)) ++anchor;
      if (anchor == anchors.size()) anchors.push_back(addresses);
      accesses.push_back({anchor, distance(anchors[anchor], addresses).value()});
    }
  }
  const bool areFew = anchors.size() <= kFewAnchors * layout.laneCount() / kWarpSize;
  if (!areFew && model.op == Op::Load) return std::nullopt;

  const Place place = draft_.after(fragment);
  std::vector<Value> starts;
  for (const Addresses& anchor : anchors) starts.push_back(compute(place, anchor, areFew));
  Builder b = draft_.at(place);
  Fragment parts;
  for (const Access& access : accesses) {
    const Value address = b.emitWith(Op::Add, starts[access.anchor], access.distance);
    const std::vector<Type> types(run, transposed ? Type::B16 : Type::B32);
    for (const Value part : b.emitMany(Op::Load, {address}, types, {.space = Space::Shared})) parts.push_back(part);
  }
  if (!transposed) return parts;
  Fragment words;
  for (size_t i = 0; i < parts.size(); i += 2) words.push_back(pairOf(b, parts[i], parts[i + 1]));
  return words;
}

}  // namespace rewarp::ir
