// Moves between lanes, between a lane and a scalar register, and through indexed registers.
#include <algorithm>

#include "tools/sim/isa/families.h"

namespace rewarp::sim {
namespace {

Action decodeReadLane(Syntax& syntax, bool readsFirst) {
  const Operand result = syntax.take(), source = syntax.take();
  const Operand lane = readsFirst ? Operand{} : syntax.take();
  return [=](Wave& wave) {
    // With no lane active, the count of zeros is 64, which gives lane 0 as it should.
    const uint64_t chosen = readsFirst ? std::countr_zero(wave.exec()) : lane.read(wave);
    result.write(wave, source.read(wave, chosen & (wave.lanes - 1)));
  };
}

Action decodeWriteLane(Syntax& syntax) {
  const Operand result = syntax.take(), source = syntax.take(), lane = syntax.take();
  return [=](Wave& wave) { wave.row(result.index)[lane.read(wave) & (wave.lanes - 1)] = source.read(wave); };
}

/// Each lane reads any lane of its row of 16, or of the neighbouring row.
Action decodeRowPermute(Syntax& syntax, unsigned rowFlip, bool perLane) {
  const Operand result = syntax.take(), source = syntax.take(), low = syntax.take();
  const Operand high = perLane ? Operand{} : syntax.take();
  std::vector<int> flags = syntax.list("op_sel");
  flags.resize(2);
  return [=, readsInactive = flags[0], zeroFills = flags[1]](Wave& wave) {
    const uint64_t exec = wave.exec();
    uint32_t values[kMaxLanes];
    std::copy_n(wave.row(source.index), wave.lanes, values);
    forEachLane(exec, [&](unsigned lane) {
      const uint64_t selector =
          perLane ? low.read(wave, lane) : (low.read(wave) | high.read(wave) << 32) >> lane % 16 * 4;
      const unsigned from = ((lane & ~15U) ^ rowFlip) | (selector & 15);
      const bool valid = readsInactive || exec >> from & 1;
      if (valid || zeroFills) wave.row(result.index)[lane] = valid ? values[from] : 0;
    });
  };
}

Action decodeHalfExchange(Syntax& syntax) {
  const Operand result = syntax.take(), source = syntax.take();
  return [=](Wave& wave) {
    if (wave.lanes == 32) return;
    uint32_t values[kMaxLanes];
    std::copy_n(wave.row(source.index), kMaxLanes, values);
    forEachLane(wave.exec(), [&](unsigned lane) { wave.row(result.index)[lane] = values[lane ^ 32]; });
  };
}

Action decodeSwap(Syntax& syntax) {
  const Operand a = syntax.use(syntax.peel(Type::B32)), b = syntax.use(syntax.peel(Type::B32));
  return [=](Wave& wave) {
    forEachLane(wave.exec(), [&](unsigned lane) {
      uint32_t &first = wave.row(a.index)[lane], &second = wave.row(b.index)[lane];
      const uint32_t difference = bitField(first >> a.offset ^ second >> b.offset, 0, a.width);
      first ^= difference << a.offset;
      second ^= difference << b.offset;
    });
  };
}

Action decodeRelativeMove(Syntax& syntax, uint8_t indexing) {
  const Operand result = syntax.take(), source = syntax.take();
  return [=](Wave& wave) { moveIndexed(wave, result, source, indexing, wave.scalars[kM0]); };
}

Action decodeIndexingOn(Syntax& syntax) {
  const Operand offset = syntax.take();
  const uint8_t indexing = bitField(syntax.word(0), 8, 4);
  syntax.skipRest();
  return [=](Wave& wave) {
    wave.indexing = indexing;
    wave.scalars[kM0] = (wave.scalars[kM0] & ~0xf0ffU) | indexing << 12 | (offset.read(wave) & 0xff);
  };
}

}  // namespace

void moveIndexed(Wave& wave, Operand result, Operand source, uint8_t indexing, uint32_t offset) {
  // As on hardware, a register beyond the last reads as v0 and is not written.
  const auto exists = [&](const Operand& base) { return uint64_t{base.index} + offset < wave.launch->vectorRegisters; };
  if (indexing & kIndexSource && source.isVector()) source.index = exists(source) ? source.index + offset : 0;
  if (indexing & kIndexResult) {
    if (!exists(result)) return;
    result.index += offset;
  }
  wave.waits.check(source.span());
  wave.waits.check(result.span());
  forEachLane(wave.exec(), [&](unsigned lane) { wave.row(result.index)[lane] = source.read(wave, lane); });
}

Action decodeLanes(Syntax& syntax) {
  const std::string_view name = syntax.mnemonic();
  if (name == "v_readfirstlane_b32") return decodeReadLane(syntax, true);
  if (name == "v_readlane_b32") return decodeReadLane(syntax, false);
  if (name == "v_writelane_b32") return decodeWriteLane(syntax);
  if (name == "v_permlane16_b32") return decodeRowPermute(syntax, 0, false);
  if (name == "v_permlanex16_b32") return decodeRowPermute(syntax, 16, false);
  if (name == "v_permlane16_var_b32") return decodeRowPermute(syntax, 0, true);
  if (name == "v_permlanex16_var_b32") return decodeRowPermute(syntax, 16, true);
  if (name == "v_permlane64_b32") return decodeHalfExchange(syntax);
  if (name == "v_swap_b32" || name == "v_swap_b16") return decodeSwap(syntax);
  if (name == "v_movrels_b32") return decodeRelativeMove(syntax, kIndexSource);
  if (name == "v_movreld_b32") return decodeRelativeMove(syntax, kIndexResult);
  if (name == "v_movrelsd_b32") return decodeRelativeMove(syntax, kIndexSource | kIndexResult);
  if (name == "s_set_gpr_idx_on") return decodeIndexingOn(syntax);
  if (name == "s_set_gpr_idx_off") return [](Wave& wave) { wave.indexing = 0; };
  return {};
}

}  // namespace rewarp::sim
