#include "math/core/tiles.h"

#include <algorithm>
#include <limits>

#include "math/stream.h"

namespace rewarp::math {
namespace {

// The columns: a warp's rows and columns; bytes of depth; warps down and across; stages; reading ahead; speed.
// clang-format off
constexpr TileShape kNvidiaMatrix[] = {
    {64, 64, 128, 2, 4, 3, true, 1050},
    {64, 64,  64, 2, 4, 4, true, 1000},
    {64, 64, 128, 2, 2, 3, true,  950},
    {64, 64,  64, 4, 1, 3, true,  850},
    {32, 64, 128, 2, 2, 3, true,  775},
    {32, 64, 128, 4, 1, 3, true,  775},
    {32, 32, 128, 2, 2, 3, true,  650},
    {16, 32, 128, 1, 4, 4, true,  225},
};
constexpr TileShape kNvidiaVector[] = {
    {32, 64, 64, 4, 2, 3, false, 100},
    {32, 64, 64, 2, 2, 3, false,  72},
    {16, 32, 64, 4, 2, 3, true,   65},
    {16, 32, 64, 1, 4, 4, true,   50},
};
// A Radeon copies through registers, so more stages gain nothing, and its fragments are too large to hold twice.
constexpr TileShape kRadeonMatrix[] = {
    {64, 64,  64, 2, 2, 2, false, 400},
    {32, 64,  64, 2, 2, 2, false, 260},
    {32, 64,  64, 2, 1, 2, false, 230},
    {16, 32, 128, 1, 4, 2, false, 120},
};
// Without a matrix unit a lane holds whole lines of each fragment, which leaves room for fewer sums.
constexpr TileShape kRadeonDots[] = {
    {32, 64,  64, 4, 2, 2, false, 210},
    {32, 64,  64, 2, 2, 2, false, 200},
    {32, 64,  64, 2, 1, 2, false, 180},
    {16, 32, 128, 1, 4, 2, false, 120},
};
constexpr TileShape kOtherVector[] = {
    {32, 64, 64, 4, 2, 2, false, 100},
    {16, 32, 64, 4, 2, 2, false,  65},
    {16, 32, 64, 1, 4, 2, false,  50},
};
constexpr TileShape kCpuVector[] = {
    {32, 64, 32, 4, 2, 2, false, 12},
    {16, 32, 64, 1, 4, 2, false,  8},
};
// clang-format on

struct Tuning {
  std::string_view architecture;  ///< How its name begins.
  std::span<const TileShape> matrix, vector;
  bool hasTf32 = false, hasBfloats = true, transposesSlowly = false;
};

constexpr Tuning kTunings[] = {
    {.architecture = "sm_", .matrix = kNvidiaMatrix, .vector = kNvidiaVector, .hasTf32 = true},
    {.architecture = "gfx10", .matrix = kRadeonDots, .vector = kOtherVector, .transposesSlowly = true},
    {.architecture = "gfx908", .matrix = kRadeonMatrix, .vector = kOtherVector, .transposesSlowly = true},
    {.architecture = "gfx90", .matrix = kRadeonDots, .vector = kOtherVector, .transposesSlowly = true},
    {.architecture = "gfx", .matrix = kRadeonMatrix, .vector = kOtherVector, .transposesSlowly = true},
    {.architecture = "vulkan-matrix",
     .matrix = kRadeonMatrix,
     .vector = kOtherVector,
     .hasBfloats = false,
     .transposesSlowly = true},
    {.architecture = "", .vector = kOtherVector},
};

Tuning currentTuning() {
  if (isOnCpu()) return {.vector = kCpuVector};
  const std::string_view name = architecture();
  return *std::ranges::find_if(kTunings, [&](const Tuning& tuning) { return name.starts_with(tuning.architecture); });
}

/// An estimate, in cycles.
double costOf(const Plan& plan, const Extents& extents, Type type, int processors) {
  constexpr double kBytesPerCycle = 14;  // Of memory, for each multiprocessor.
  constexpr double kCyclesToLaunch = 12000, kCyclesToFinish = 0.1;
  constexpr int kBusyWarps = 8;
  const TileShape& tile = plan.tile;
  const int64_t tiles = piecesOf(extents.rows, tile.rows()) * piecesOf(extents.columns, tile.columns());
  const int64_t turns = piecesOf(tiles * extents.batches * plan.splits, processors);
  const double busy = std::min(1.0, 0.75 + 0.25 * turns * tile.warps() / kBusyWarps);
  const double speed = tile.speed * (type == Type::I8 ? 2 : 1);
  const double each = tile.rows() * tile.columns() * (plan.splitDepth / speed + kCyclesToFinish);
  if (plan.splits == 1) return turns * each / busy;
  const double partialBytes = 4.0 * extents.rows * extents.columns * extents.batches * plan.splits;
  return turns * each / busy + kCyclesToLaunch + partialBytes / (kBytesPerCycle * processors);
}

}  // namespace

int TileShape::sharedBytes() const {
  return std::max(stages * (rows() + columns()) * depthBytes, warps() * kSlabRows * (warpColumns + kSlabPadding) * 4);
}

Method Method::of(Type operands, bool allowsTf32) {
  const Tuning tuning = currentTuning();
  const bool suitsMatrixUnits =
      operands == Type::F32 ? allowsTf32 && tuning.hasTf32 : operands != Type::BF16 || tuning.hasBfloats;
  if (suitsMatrixUnits && !tuning.matrix.empty()) return {true, operands, tuning.matrix, tuning.transposesSlowly};
  return {false, operands == Type::I8 ? Type::I8 : Type::F32, tuning.vector};
}

Plan planFor(const Method& method, const Extents& extents) {
  constexpr int64_t kLeastPanels = 4, kMostTurns = 4;
  const int processors = processorCount(), sharedBytes = sharedBytesPerBlock();
  Plan best{};
  double least = std::numeric_limits<double>::infinity();
  for (const TileShape& tile : method.tiles) {
    if (tile.sharedBytes() > sharedBytes) continue;
    const int64_t panelDepth = tile.depthBytes / bytesOf(method.type);
    const int64_t panels = std::max<int64_t>(piecesOf(extents.depth, panelDepth), 1);
    const int64_t tiles = piecesOf(extents.rows, tile.rows()) * piecesOf(extents.columns, tile.columns());
    // Splits are worth trying where they just fill each multiprocessor some number of times.
    for (int64_t turns = 0; turns <= kMostTurns; ++turns) {
      const int64_t wanted = std::min(turns * processors / (tiles * extents.batches), panels / kLeastPanels);
      const int64_t each = piecesOf(panels, std::max<int64_t>(wanted, 1));
      const Plan plan{.tile = tile, .splits = piecesOf(panels, each), .splitDepth = each * panelDepth};
      const double cost = costOf(plan, extents, method.type, processors);
      if (cost < least) least = cost, best = plan;
    }
  }
  return best;
}

}  // namespace rewarp::math
