#pragma once

#include "math/portable/core/engines.h"
#include "math/portable/core/results.h"

// What a block does for its tile. Device code only. core/arguments.h defines the words.
namespace rewarp::math {

/// Blocks that run at the same time should share operands, so they go down a band of a few tiles' height before they
/// go across.
struct TilePosition {
  uint32_t down, across, split, batch;

  REWARP_INLINE explicit TilePosition(const Tiled& work) {
    constexpr uint32_t kBand = 8;
    batch = block();
    const uint32_t tilesDown = work.tilesDown.divisor, tilesAcross = work.tilesAcross.divisor;
    const uint32_t first = work.tilesDown.take(batch), second = work.tilesAcross.take(batch);
    split = work.splits.take(batch);
    const uint32_t tile = second * tilesDown + first;
    uint32_t band = tile / kBand;
    work.tilesAcross.take(band);
    const uint32_t top = band * kBand, height = tilesDown - top < kBand ? tilesDown - top : kBand;
    const uint32_t within = tile - top * tilesAcross;
    across = within / height;
    down = top + within % height;
  }
};

/// The loop over the depth. While one stage is multiplied, the one that was multiplied last is refilled.
template <int kDepthBytes, class Engine>
REWARP_INLINE void accumulate(Engine& engine, const TileSettings& settings, const Feeder& left, const Feeder& right,
                              uint32_t leftBytes, uint32_t stageBytes, uint32_t depth, uint32_t depthEnd) {
  constexpr int kSteps = kDepthBytes / Engine::kStepBytes;
  static_assert(kSteps % 2 == 0);
  const uint32_t panelDepth = kDepthBytes / bytesOf(settings.type), lead = (settings.stages - 1) * panelDepth;
  const uint32_t shared = dynamicSharedAddress(), lastStage = (settings.stages - 1) * stageBytes;
  uint32_t reading = 0, filling = lastStage;
  const auto awaitStage = [&] {
    awaitCopies(settings.stages - 2);
    barrier();
  };
  const auto turn = [&] {
    endGroupOfCopies();
    awaitStage();
    filling = reading;
    reading = reading == lastStage ? 0 : reading + stageBytes;
  };
  typename Engine::Fragments fragments[2] = {};
  const auto load = [&](int step) {
    engine.load(fragments[step % 2], shared + reading, shared + reading + leftBytes, step % kSteps);
  };

#pragma nounroll
  for (uint32_t stage = 0; stage + 1 < settings.stages; ++stage) {
    left.fetch(shared + stage * stageBytes, depth + stage * panelDepth);
    right.fetch(shared + stage * stageBytes + leftBytes, depth + stage * panelDepth);
    endGroupOfCopies();
  }
  awaitStage();
  if (settings.readsAhead) load(0);
#pragma nounroll
  do {
#pragma clang loop unroll(full)
    for (int step = 0; step < kSteps; ++step) {
      const bool isLast = step == kSteps - 1;
      if (settings.readsAhead && isLast) turn();
      if (settings.readsAhead) load(step + 1);
      if (step == 0) left.fetch(shared + filling, depth + lead);
      if (step == (kSteps - 1) / 2) right.fetch(shared + filling + leftBytes, depth + lead);
      if (!settings.readsAhead) load(step);
      engine.multiply(fragments[step % 2]);
      if (!settings.readsAhead && isLast) turn();
    }
    depth += panelDepth;
  } while (depth < depthEnd);
  // The last copies bring only zeros, but they would land on the slabs.
  awaitCopies(0);
  barrier();
}

/// Each slab goes through shared memory, so that neighbouring lanes write neighbouring results.
template <class Engine>
REWARP_INLINE void finishWarp(const Engine& engine, const Finisher& finisher, uint32_t width, uint32_t firstRow,
                              uint32_t firstColumn) {
  constexpr uint32_t kPitch = (Engine::kColumns + kSlabPadding) * 4, kSlabs = Engine::kRows / kSlabRows;
  const uint32_t slab = dynamicSharedAddress() + thread() / kWarp * kSlabRows * kPitch;
  const uint32_t lanesAcross = Engine::kColumns / width < kWarp ? Engine::kColumns / width : kWarp;
#pragma nounroll
  for (uint32_t turn = 0; turn < kSlabs; ++turn) {
#pragma unroll
    for (uint32_t which = 0; which < kSlabs; ++which) {
      if (which == turn) engine.deposit(which, slab, kPitch);
    }
    warpBarrier();
#pragma nounroll
    for (uint32_t left = 0; left < Engine::kColumns; left += lanesAcross * width) {
#pragma nounroll
      for (uint32_t top = 0; top < kSlabRows; top += kWarp / lanesAcross) {
        const uint32_t row = top + lane() / lanesAcross, column = left + lane() % lanesAcross * width;
        const uint32_t address = slab + row * kPitch + column * 4;
        const Chunk low = width == 1 ? Chunk(loadSharedWord(address)) : loadShared(address);
        const Chunk high = width == Floats::kCount ? loadShared(address + kChunkBytes) : Chunk{};
        Floats sums;
#pragma unroll
        for (int e = 0; e < 4; ++e) sums.at[e] = floatOf(low[e]), sums.at[e + 4] = floatOf(high[e]);
        finisher.finish(firstRow + turn * kSlabRows + row, firstColumn + column, sums);
      }
    }
    warpBarrier();
  }
}

template <class Engine, int kDepthBytes>
REWARP_INLINE void multiplyTile(const Tiled& work) {
  const auto settings = settingsOf<TileSettings>();
  const uint32_t rows = settings.warpsDown * Engine::kRows, columns = settings.warpsAcross * Engine::kColumns;
  const uint32_t threads = settings.warpsDown * settings.warpsAcross * kWarp, elementBytes = bytesOf(settings.type);
  const uint32_t warp = thread() / kWarp;
  const uint32_t warpRow = warp / settings.warpsAcross * Engine::kRows;
  const uint32_t warpColumn = warp % settings.warpsAcross * Engine::kColumns;
  const TilePosition tile(work);
  const uint32_t depth = tile.split * work.splitDepth, rest = work.depth - depth;
  const uint32_t depthEnd = depth + (rest < static_cast<uint32_t>(work.splitDepth) ? rest : work.splitDepth);

  const Panel leftPanel = Engine::keyed({settings.left.alongDepth, rows, kDepthBytes, elementBytes});
  const Panel rightPanel = Engine::keyed({settings.right.alongDepth, columns, kDepthBytes, elementBytes});
  const Feeder left(work.left, settings.left, leftPanel, threads, elementBytes, tile.batch, tile.down * rows, depthEnd);
  const Feeder right(work.right, settings.right, rightPanel, threads, elementBytes, tile.batch, tile.across * columns,
                     depthEnd);
  Engine engine(settings.type, {leftPanel, warpRow}, {rightPanel, warpColumn});
  accumulate<kDepthBytes>(engine, settings, left, right, leftPanel.bytes(), leftPanel.bytes() + rightPanel.bytes(),
                          depth, depthEnd);
  const Finisher finisher(work.results, settings.results, tile.batch * work.splits.divisor + tile.split);
  finishWarp(engine, finisher, settings.results.width(), tile.down * rows + warpRow,
             tile.across * columns + warpColumn);
}

}  // namespace rewarp::math

/// The kernel for a warp's shape and a panel's depth. The rest of a tile's shape is in its settings.
#define TILE_KERNEL(Engine, rows, columns, depthBytes)                                           \
  KERNEL __attribute__((flatten)) Engine##_##rows##_##columns##_##depthBytes(const Tiled work) { \
    multiplyTile<Engine<rows, columns>, depthBytes>(work);                                       \
  }
