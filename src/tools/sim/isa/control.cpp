// Waits, branches, barriers, messages and hardware registers.
#include <utility>

#include "support/error.h"
#include "tools/sim/isa/access.h"
#include "tools/sim/isa/families.h"
#include "tools/sim/machine/clock.h"

namespace rewarp::sim {
namespace {

constexpr unsigned kNoWait = ~0U;

// These change no result here, since every store is finished at once. hazards.cpp looks at s_wait_alu.
constexpr std::string_view kHints =
    "s_nop v_nop s_delay_alu s_clause s_waitcnt_depctr s_wait_alu s_waitcnt_vscnt s_wait_storecnt s_waitcnt_expcnt "
    "s_wait_expcnt s_wait_samplecnt s_wait_bvhcnt s_setprio s_inst_prefetch s_set_inst_prefetch_distance s_wakeup "
    "s_prefetch_data s_prefetch_inst s_prefetch_inst_pc_rel s_icache_inv s_dcache_inv s_dcache_wb s_gl1_inv "
    "buffer_gl0_inv global_wb global_wbinv";

Action waitFor(unsigned vectorMemory, unsigned lds, unsigned scalarMemory) {
  return [=](Wave& wave) {
    wave.waits.wait(Counter::VectorMemory, vectorMemory);
    wave.waits.wait(Counter::Lds, lds);
    wave.waits.wait(Counter::ScalarMemory, scalarMemory);
    wave.waits.wait(Counter::Message, scalarMemory);
  };
}

Action decodeCombinedWait(const Gpu& gpu, uint32_t bits) {
  if (gpu.generation >= Generation::Gfx11)
    return waitFor(bitField(bits, 10, 6), bitField(bits, 4, 6), bitField(bits, 4, 6));
  const unsigned others = bitField(bits, 8, gpu.isInstinct() ? 4 : 6);
  return waitFor(bitField(bits, 0, 4) | bitField(bits, 14, 2) << 4, others, others);
}

Action findWait(Syntax& syntax) {
  const std::string_view name = syntax.mnemonic();
  const uint32_t count = bitField(syntax.word(0), 0, 16);
  if (isOneOf(name, kHints)) return [](Wave&) {};
  if (name == "s_waitcnt") return decodeCombinedWait(syntax.gpu(), count);
  if (isOneOf(name, "s_wait_loadcnt s_waitcnt_vmcnt")) return waitFor(count, kNoWait, kNoWait);
  if (name == "s_waitcnt_lgkmcnt") return waitFor(kNoWait, count, count);
  if (name == "s_wait_dscnt") return waitFor(kNoWait, count, kNoWait);
  if (name == "s_wait_kmcnt") return waitFor(kNoWait, kNoWait, count);
  if (name == "s_wait_loadcnt_dscnt") return waitFor(bitField(count, 8, 6), bitField(count, 0, 6), kNoWait);
  if (name == "s_wait_storecnt_dscnt") return waitFor(kNoWait, bitField(count, 0, 6), kNoWait);
  if (name == "s_wait_idle") return waitFor(0, 0, 0);
  if (name == "buffer_gl1_inv") return [](Wave& wave) { wave.group->cache.invalidate(); };
  if (isOneOf(name, "global_inv buffer_inv buffer_wbl2")) {
    // With no operand before it, the modifier sc1 would be taken for one, so it is read from the encoding.
    const bool hasSc1 = bitField(syntax.word(0), 15, 1) != 0;
    const bool acquires = name == "buffer_inv" ? hasSc1 : name == "global_inv" && readCachePolicy(syntax).reachesDevice;
    return [=](Wave& wave) {
      if (acquires) wave.group->cache.invalidate();
      wave.waits.issue(Counter::VectorMemory);
    };
  }
  return {};
}

template <class Condition>
Action branchIf(Syntax& syntax, Condition condition) {
  syntax.skipRest();
  return [condition, distance = signExtend(syntax.word(0), 16) * 4](Wave& wave) {
    if (condition(wave)) wave.pc += distance;
  };
}

Action decodeBranch(Syntax& syntax) {
  const std::string_view name = syntax.mnemonic();
  if (name == "s_branch") return branchIf(syntax, [](Wave&) { return true; });
  if (name == "s_cbranch_scc0") return branchIf(syntax, [](Wave& wave) { return !wave.scc; });
  if (name == "s_cbranch_scc1") return branchIf(syntax, [](Wave& wave) { return wave.scc; });
  if (name == "s_cbranch_vccz") return branchIf(syntax, [](Wave& wave) { return wave.laneMask(kVcc) == 0; });
  if (name == "s_cbranch_vccnz") return branchIf(syntax, [](Wave& wave) { return wave.laneMask(kVcc) != 0; });
  if (name == "s_cbranch_execz") return branchIf(syntax, [](Wave& wave) { return wave.exec() == 0; });
  if (name == "s_cbranch_execnz") return branchIf(syntax, [](Wave& wave) { return wave.exec() != 0; });
  if (name == "s_getpc_b64") return [to = syntax.take()](Wave& wave) { to.write(wave, wave.pc); };
  if (name == "s_setpc_b64") return [target = syntax.take()](Wave& wave) { wave.pc = target.read(wave); };
  if (name != "s_swappc_b64") return {};
  const Operand link = syntax.take();
  return [link, target = syntax.take()](Wave& wave) { link.write(wave, std::exchange(wave.pc, target.read(wave))); };
}

void arrive(Wave& wave) {
  wave.barrierPhase = wave.group->phase;
  ++wave.group->arrived;
  wave.group->openBarrierIfFull();
}

void end(Wave& wave) {
  wave.state = WaveState::Ended;
  --wave.group->live;
  wave.group->openBarrierIfFull();
}

Action findStateChange(const Syntax& syntax) {
  const std::string_view name = syntax.mnemonic();
  const uint32_t immediate = bitField(syntax.word(0), 0, 16);
  if (name == "s_endpgm") return end;
  if (name == "s_sleep") return [](Wave& wave) { wave.state = WaveState::Sleeping; };
  if (name == "s_barrier") return [](Wave& wave) { arrive(wave), wave.state = WaveState::AtBarrier; };
  if (name == "s_barrier_wait" && immediate == 0xffff) return [](Wave& wave) { wave.state = WaveState::AtBarrier; };
  if (name == "s_round_mode") return [=](Wave& wave) { wave.mode = (wave.mode & ~0xfU) | (immediate & 0xf); };
  if (name == "s_denorm_mode") return [=](Wave& wave) { wave.mode = (wave.mode & ~0xf0U) | (immediate & 0xf) << 4; };
  // A debug trap does nothing unless a debugger is attached.
  if (name == "s_trap" && immediate == 3) return [](Wave&) {};
  if (name == "s_trap") return [](Wave&) { fail(Status::LaunchFailed, "the kernel trapped"); };
  if (name != "s_sendmsg") return {};
  constexpr uint32_t kInterrupt = 1, kReleaseRegisters = 3;
  if (immediate == kInterrupt) return [](Wave& wave) { wave.launch->interrupt(); };
  if (immediate == kReleaseRegisters && syntax.gpu().generation >= Generation::Gfx11) return [](Wave&) {};
  syntax.reject("message");
}

Action readClock(Syntax& syntax, uint64_t period) {
  const Operand result = syntax.loadInto(syntax.peel(Type::B64));
  const Counter counter = syntax.mnemonic().starts_with("s_sendmsg") ? Counter::Message : Counter::ScalarMemory;
  syntax.skipRest();
  return [=](Wave& wave) {
    result.write(wave, nanoseconds() / period);
    wave.waits.issue(counter, result.span());
  };
}

enum HardwareRegister : unsigned {
  kMode = 1,
  kVegaId = 4,
  kMemoryBases = 15,
  kFlatScratchLow = 20,
  kXccId = 20,
  kFlatScratchHigh = 21,
  kNaviId = 23,
  kCyclesLow = 29,
  kCyclesHigh = 30,
};

uint32_t readHardwareRegister(const Gpu& gpu, const Wave& wave, unsigned id) {
  const unsigned unit = wave.group->slot % kComputeUnits;
  if (id == kMode) return wave.mode;
  if (id == kMemoryBases) return kLdsAperture >> 32 | kScratchAperture >> 48;
  if (gpu.isInstinct()) {
    if (id == kVegaId) return wave.number % 8 | unit << 8;
    if (id == kXccId) return 0;
  } else {
    // RDNA counts pairs of compute units.
    if (id == kNaviId) return wave.number % 16 | unit / 2 << 10;
    if (id == kCyclesLow) return nanoseconds() & lowBits(gpu.generation == Generation::Gfx12 ? 32 : 20);
    if (id == kCyclesHigh) return nanoseconds() >> 32;
  }
  fail(Status::IllegalInstruction, "unknown hardware register {}", id);
}

Action decodeHardwareRegister(Syntax& syntax) {
  const std::string_view name = syntax.mnemonic();
  if (!isOneOf(name, "s_getreg_b32 s_setreg_b32 s_setreg_imm32_b32")) return {};
  const uint32_t bits = syntax.word(0);
  const unsigned id = bitField(bits, 0, 6), offset = bitField(bits, 6, 5), width = bitField(bits, 11, 5) + 1;
  if (name == "s_getreg_b32") {
    const Operand result = syntax.take();
    syntax.skipRest();
    return [=, &gpu = syntax.gpu()](Wave& wave) {
      result.write(wave, bitField(readHardwareRegister(gpu, wave, id), offset, width));
    };
  }
  syntax.skipRest();
  // Scratch instructions find the wave's memory without it.
  if (!syntax.gpu().isInstinct() && (id == kFlatScratchLow || id == kFlatScratchHigh)) return [](Wave&) {};
  const auto mask = static_cast<uint32_t>(lowBits(width) << offset);
  // Rounding, denormals, clamping and IEEE mode.
  constexpr uint32_t kKnownModes = 0x3ff;
  if (id != kMode) syntax.reject("hardware register");
  const Operand value =
      name == "s_setreg_b32" ? syntax.use(scalarRegister(bitField(bits, 16, 7), 1)) : constantOperand(syntax.word(1));
  return [=](Wave& wave) {
    const uint32_t changed = value.read(wave) << offset & mask;
    if (changed & ~kKnownModes) fail(Status::IllegalInstruction, "unknown bits {:#x} of the mode", changed);
    wave.mode = (wave.mode & ~mask) | changed;
  };
}

}  // namespace

Action decodeWait(Syntax& syntax) {
  Action action = findWait(syntax);
  if (action) syntax.skipRest();
  return action;
}

Action decodeControl(Syntax& syntax) {
  const std::string_view name = syntax.mnemonic();
  if (Action action = findStateChange(syntax)) {
    syntax.skipRest();
    return action;
  }
  if (name == "s_barrier_signal") {
    if (syntax.take().constant != ~0U) syntax.reject("barrier");
    return arrive;
  }
  constexpr uint32_t kGetRealTime = 0x83;
  if (name == "s_memtime") return readClock(syntax, 1);
  if (name == "s_memrealtime" ||
      (name.starts_with("s_sendmsg_rtn") && bitField(syntax.word(0), 0, 8) == kGetRealTime)) {
    return readClock(syntax, kNanosecondsPerTick);
  }
  if (Action action = decodeBranch(syntax)) return action;
  return decodeHardwareRegister(syntax);
}

}  // namespace rewarp::sim
