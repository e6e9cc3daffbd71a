#pragma once

#include <optional>
#include <unordered_map>

#include "compiler/ir/analysis/graph.h"
#include "compiler/ir/analysis/warp.h"

namespace rewarp::codegen::cpu {

/// Matrix fragments lie in rows whose distance is known only at run time, and too many for a Shape's groups. This finds
/// the values in which each lane lies a constant away from the first lane of its row.
///
/// In `tile[lane / 4 * stride + lane % 4]`, each four lanes are a row that starts anywhere, and their offsets are 0
/// to 3. Eight short loads then replace a gather of 32.
class RowAnalysis {
 public:
  /// With Quads a row is four neighbouring lanes, and with Columns every fourth lane.
  enum class Rows : uint8_t { Quads, Columns };

  /// Values in the frame are left out: lanes may have computed them at different times, in the interpreter.
  RowAnalysis(const ir::Function& function, const ir::WarpAnalysis& warp, Rows rows, const std::vector<bool>& inFrame);

  unsigned firstOfRow(unsigned lane) const { return rows_ == Rows::Quads ? lane & ~3U : lane & 3U; }
  /// Each lane's distance, sign-extended from the value's width; or null. It holds where all lanes are active.
  const ir::LaneValues* offsets(ir::Value value) const;

 private:
  std::optional<ir::LaneValues> find(ir::Value value) const;
  std::optional<ir::LaneValues> derive(const ir::Inst& inst) const;
  bool isFlat(ir::Value value) const { return find(value) == ir::LaneValues{}; }

  const ir::Function& function_;
  const ir::WarpAnalysis& warp_;
  Rows rows_;
  std::unordered_map<ir::Value, ir::LaneValues> derived_;
};

}  // namespace rewarp::codegen::cpu
