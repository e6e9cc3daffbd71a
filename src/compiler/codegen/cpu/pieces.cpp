#include "compiler/codegen/cpu/pieces.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "compiler/codegen/cpu/records.h"
#include "support/processor.h"

namespace rewarp::codegen::cpu {
namespace {

using llvm::Value;

/// The longest row, in bytes.
constexpr uint64_t kLongestRow = 64;
/// In values.
constexpr size_t kSmallKernel = 1500;

class Pieces {
 public:
  explicit Pieces(const AddressedAccess& access) : a_(access), e_(a_.e), b_(e_.b) {}

  /// The elements in a row, if the address has rows that are short and ascend. Else 0.
  unsigned rowLength(const RowAnalysis& rows) const {
    const ir::LaneValues* offsets = rows.offsets(a_.inst.args[0]);
    const auto fits = [&](uint64_t offset) { return offset % a_.bytes == 0 && offset <= kLongestRow - a_.bytes; };
    if (offsets == nullptr || !std::ranges::all_of(*offsets, fits)) return 0;
    // Every row must reach as far, since no more of it is known to be readable.
    ir::LaneValues reach{};
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      reach[rows.firstOfRow(lane)] = std::max(reach[rows.firstOfRow(lane)], (*offsets)[lane] + a_.bytes);
    const bool alike = std::ranges::all_of(reach, [&](uint64_t end) { return end == 0 || end == reach[0]; });
    const uint64_t length = reach[0] / a_.access.elementBytes;
    return alike && length > 1 && std::has_single_bit(length) ? length : 0;
  }

  Parts loadRows(const RowAnalysis& rows, unsigned length) {
    const ir::LaneValues& offsets = *rows.offsets(a_.inst.args[0]);
    std::vector<int> firsts, picks;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      if (rows.firstOfRow(lane) == lane) firsts.push_back(static_cast<int>(lane));
      const auto row = std::ranges::find(firsts, rows.firstOfRow(lane)) - firsts.begin();
      picks.push_back(static_cast<int>(row * length + offsets[lane] / a_.access.elementBytes));
    }
    const Value all = e_.concatenate(loadAt(firsts, a_.element.vector(length)));
    Parts results;
    for (unsigned element = 0; element < a_.access.count; ++element) {
      results.push_back(b_.shuffle(all, picks));
      for (int& pick : picks) ++pick;
    }
    return results;
  }

  Parts loadLanes() {
    if (a_.access.count == 1) return {b_.vectorOf(loadAt(allLanes(), a_.element))};
    const Parts records = loadAt(allLanes(), a_.element.vector(a_.access.count));
    if (a_.access.count == 4) return fieldsFromPieces(e_, records, 4);
    Parts pieces;
    for (unsigned lane = 0; lane < kWarpSize; lane += 2)
      pieces.push_back(e_.concatenate({records[lane], records[lane + 1]}));
    return fieldsFromPieces(e_, pieces, 2);
  }

  Parts addInLanes() {
    const Value addends = e_.vector(a_.inst.args[1]);
    Parts before;
    a_.forEachPointer(allLanes(), [&](const Value& pointer) {
      const Value addend = b_.extract(addends, before.size());
      b_.store(b_.binary("add", before.emplace_back(b_.load(a_.element, pointer, {})), addend), pointer, {});
    });
    return {b_.vectorOf(before)};
  }

 private:
  static std::vector<int> allLanes() {
    std::vector<int> lanes(kWarpSize);
    std::iota(lanes.begin(), lanes.end(), 0);
    return lanes;
  }

  Parts loadAt(const std::vector<int>& lanes, llvm::Type type) {
    Parts loaded;
    a_.forEachPointer(lanes, [&](const Value& pointer) { loaded.push_back(b_.load(type, pointer, {})); });
    return loaded;
  }

  const AddressedAccess& a_;
  Emitter& e_;
  llvm::Builder& b_;
};

}  // namespace

Parts accessInPieces(const AddressedAccess& a, const std::function<Parts()>& otherwise) {
  Emitter& e = a.e;
  if (a.strong || a.alignment < a.bytes || e.plan.scalar() || hostProcessor().levelNumber < 3) return otherwise();
  Pieces pieces(a);
  const auto ifWhole = [&](const std::function<Parts()>& body) {
    return e.choose(e.maskIsFull() ? Value{} : e.b.compare("eq", e.mask, ir::kFullMask), body, otherwise);
  };
  const bool loads = a.inst.op == ir::Op::Load;
  for (size_t i = 0; loads && i < e.plan.rows().size(); ++i) {
    const RowAnalysis& rows = e.plan.rows()[i];
    if (const unsigned length = pieces.rowLength(rows)) return ifWhole([&] { return pieces.loadRows(rows, length); });
  }
  // This takes much more code, so only a kernel's first accesses get it. Single words gain least.
  const bool counts = a.inst.op == ir::Op::Atomic && a.inWindow && a.access.combine == ir::Combine::Add;
  const bool singles = e.plan.function.values.size() <= kSmallKernel;
  const bool gathers = loads && a.access.count <= 4 && (a.access.count > 1 || singles);
  if (!(counts || gathers) || a.access.elementBytes != 4 || e.unrolledAccesses == 0) return otherwise();
  --e.unrolledAccesses;
  return ifWhole([&] { return loads ? pieces.loadLanes() : pieces.addInLanes(); });
}

}  // namespace rewarp::codegen::cpu
