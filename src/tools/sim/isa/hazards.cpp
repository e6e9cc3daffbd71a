#include "tools/sim/isa/hazards.h"

#include <algorithm>

#include "support/error.h"
#include "tools/sim/isa/syntax.h"

namespace rewarp::sim {
namespace {

using Kind = ScalarTraffic::Kind;

const ScalarSet kAll = ScalarSet().set();
const ScalarSet kVccPair = ScalarSet(0b11) << kVcc;

bool startsWithAny(std::string_view name, std::string_view prefixes) {
  return std::ranges::any_of(wordsOf(prefixes), [&](std::string_view prefix) { return name.starts_with(prefix); });
}

ScalarTraffic trafficOfWait(uint32_t fields) {
  const bool forScalarWrites = bitField(fields, 0, 1) == 0;
  const bool forVectorWritesOfVcc = bitField(fields, 1, 1) == 0;
  const bool forOtherVectorWrites = bitField(fields, 9, 3) == 0;
  ScalarTraffic traffic{.kind = Kind::Wait};
  if (forScalarWrites) traffic.settlesScalarWrites = kAll;
  if (forVectorWritesOfVcc) traffic.settlesVectorWrites |= kVccPair;
  if (forOtherVectorWrites) traffic.settlesVectorWrites |= ~kVccPair;
  return traffic;
}

/// How many of the first operands are destinations.
size_t resultCountOf(std::string_view name) {
  if (startsWithAny(name, "s_cmp s_bitcmp s_setreg s_setpc s_sleep s_barrier v_cmpx")) return 0;
  const bool givesCarry = name.starts_with("v_") && (contains(name, "_co_") || name.starts_with("v_div_scale"));
  return givesCarry ? 2 : 1;
}

void addOperands(const Syntax& syntax, ScalarTraffic& traffic) {
  const std::string_view name = syntax.mnemonic();
  const bool readsItsResult = startsWithAny(name, "s_addk s_mulk s_cmov s_bitset s_fmac");
  const std::vector<Operand> operands = syntax.registers();
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].kind != Operand::Kind::Scalar || operands[i].index >= kM0) continue;
    const ScalarSet registers = ScalarSet(lowBits(operands[i].count)) << operands[i].index;
    const bool isResult = i < resultCountOf(name);
    if (isResult) traffic.writes |= registers;
    if (!isResult || readsItsResult) traffic.reads |= registers;
  }
  if (startsWithAny(name, "s_cbranch_vcc v_div_fmas v_dual_cndmask")) traffic.reads.set(kVcc);
}

}  // namespace

ScalarTraffic scalarTrafficOf(const Syntax& syntax) {
  const std::string_view name = syntax.mnemonic();
  if (isOneOf(name, "s_wait_alu s_waitcnt_depctr")) return trafficOfWait(syntax.word(0));
  // Scalar loads and buffer instructions wait for every write by themselves.
  if (startsWithAny(name, "s_load s_buffer s_prefetch s_dcache buffer_")) return trafficOfWait(0);
  if (!startsWithAny(name, "s_ v_")) return {};
  ScalarTraffic traffic{.kind = name.starts_with("v_") ? Kind::Vector : Kind::Scalar};
  addOperands(syntax, traffic);
  if (const auto partner = syntax.partner()) addOperands(*partner, traffic);
  for (size_t i = 0; i < traffic.reads.size(); ++i) traffic.readPairs[i] = traffic.reads[i] || traffic.reads[i ^ 1];
  // The scalar unit waits for the vector unit's writes whenever it reads a register.
  if (traffic.kind == Kind::Scalar && (traffic.reads & kVccPair).any()) traffic.settlesVectorWrites |= kVccPair;
  if (traffic.kind == Kind::Scalar && (traffic.reads & ~kVccPair).any()) traffic.settlesVectorWrites |= ~kVccPair;
  return traffic.reads.any() || traffic.writes.any() ? traffic : ScalarTraffic{};
}

void ScalarHazards::step(const ScalarTraffic& traffic) {
  scalarWrites_ &= ~traffic.settlesScalarWrites;
  vectorWrites_ &= ~traffic.settlesVectorWrites;
  if (const ScalarSet stale = traffic.reads & (scalarWrites_ | vectorWrites_); stale.any()) {
    unsigned index = 0;
    while (!stale[index]) ++index;
    fail(Status::IllegalState, "{} is read without s_wait_alu after its write, which RDNA 4 needs and clang 19 omits",
         kVccPair[index] ? "vcc" : format("s{}", index));
  }
  if (traffic.kind == Kind::Vector) exposed_ |= traffic.readPairs;
  const ScalarSet written = traffic.writes & exposed_;
  scalarWrites_ &= ~(written & kVccPair);
  vectorWrites_ &= ~(written & kVccPair);
  (traffic.kind == Kind::Vector ? vectorWrites_ : scalarWrites_) |= written;
}

}  // namespace rewarp::sim
