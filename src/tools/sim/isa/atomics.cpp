#include <algorithm>
#include <atomic>
#include <cmath>

#include "support/error.h"
#include "tools/sim/isa/access.h"
#include "tools/sim/isa/half.h"

namespace rewarp::sim {
namespace {

using U = uint64_t;

float asFloat(U bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }
double asDouble(U bits) { return std::bit_cast<double>(bits); }
U bitsOf(float value) { return std::bit_cast<uint32_t>(value); }
U bitsOf(double value) { return std::bit_cast<U>(value); }

/// A NaN gives way to a number, and minus zero is below plus zero.
template <class T>
U extreme(T a, T b, bool largest) {
  if (std::isunordered(a, b)) return bitsOf(std::isnan(a) ? b : a);
  return bitsOf((a < b || (a == b && std::signbit(a))) == largest ? b : a);
}

U addPairs(U a, U b, float (*widen)(uint16_t), uint16_t (*narrow)(double)) {
  return narrow(double{widen(a)} + widen(b)) | U{narrow(double{widen(a >> 16)} + widen(b >> 16))} << 16;
}

#define UPDATE(expression) []([[maybe_unused]] U old, U data, [[maybe_unused]] U expected) -> U { return expression; }
// An operation at both widths, under its names up to gfx10 and from gfx11.
#define BOTH(early, late, expression) \
  {early " " late "32", 4, UPDATE(expression)}, { early "_x2 " late "64", 8, UPDATE(expression) }

const AtomicOp kOps[] = {
    BOTH("swap", "swap_b", data),
    BOTH("add", "add_u", old + data),
    BOTH("sub", "sub_u", old - data),
    BOTH("rsub", "rsub_u", data - old),
    BOTH("and", "and_b", (old & data)),
    BOTH("or", "or_b", old | data),
    BOTH("xor", "xor_b", old ^ data),
    BOTH("umin", "min_u", std::min(old, data)),
    BOTH("umax", "max_u", std::max(old, data)),
    BOTH("inc", "inc_u", old >= data ? 0 : old + 1),
    BOTH("dec", "dec_u", old == 0 || old > data ? data : old - 1),
    {"wrxchg_b32 storexchg_b32", 4, UPDATE(data)},
    {"wrxchg_b64 storexchg_b64", 8, UPDATE(data)},
    {"smin min_i32", 4, UPDATE(std::min<int32_t>(old, data))},
    {"smax max_i32", 4, UPDATE(std::max<int32_t>(old, data))},
    {"smin_x2 min_i64", 8, UPDATE(std::min<int64_t>(old, data))},
    {"smax_x2 max_i64", 8, UPDATE(std::max<int64_t>(old, data))},
    {"csub csub_u32 sub_clamp_u32", 4, UPDATE(old - std::min(old, data))},
    {"cond_sub_u32", 4, UPDATE(old >= data ? old - data : old)},
    {"cmpswap cmpswap_b32 cmpst_b32 cmpstore_b32", 4, UPDATE(old == expected ? data : old), true},
    {"cmpswap_x2 cmpswap_b64 cmpst_b64 cmpstore_b64", 8, UPDATE(old == expected ? data : old), true},
    {"add_f32", 4, UPDATE(bitsOf(asFloat(old) + asFloat(data)))},
    {"add_f64", 8, UPDATE(bitsOf(asDouble(old) + asDouble(data)))},
    {"fmin min_f32 min_num_f32", 4, UPDATE(extreme(asFloat(old), asFloat(data), false))},
    {"fmax max_f32 max_num_f32", 4, UPDATE(extreme(asFloat(old), asFloat(data), true))},
    {"fmin_x2 min_f64 min_num_f64", 8, UPDATE(extreme(asDouble(old), asDouble(data), false))},
    {"fmax_x2 max_f64 max_num_f64", 8, UPDATE(extreme(asDouble(old), asDouble(data), true))},
    {"pk_add_f16", 4, UPDATE(addPairs(old, data, floatFromHalf, halfFrom))},
    {"pk_add_bf16", 4, UPDATE(addPairs(old, data, floatFromBfloat, bfloatFrom))},
};

#undef UPDATE
#undef BOTH

template <class T>
U update(std::byte* pointer, const AtomicOp& op, U data, U expected) {
  if (reinterpret_cast<uintptr_t>(pointer) % sizeof(T)) fail(Status::MisalignedAddress, "a misaligned atomic access");
  const std::atomic_ref target(*reinterpret_cast<T*>(pointer));
  T old = target.load(std::memory_order_relaxed);
  while (!target.compare_exchange_weak(old, op.update(old, data, expected))) {
  }
  return old;
}

}  // namespace

const AtomicOp* atomicNamed(std::string_view name) {
  static const auto& table = *new NameTable<AtomicOp>{kOps};
  return table.find(name);
}

void applyAtomic(Wave& wave, const Pointers& pointers, const AtomicOp& op, const Operand& data, const Operand& expected,
                 const Operand& result) {
  const auto updateOne = op.bytes == 4 ? update<uint32_t> : update<uint64_t>;
  forEachLane(wave.exec(), [&](unsigned lane) {
    const U old = pointers[lane] ? updateOne(pointers[lane], op, data.read(wave, lane), expected.read(wave, lane)) : 0;
    if (!result.isVector()) return;
    for (unsigned i = 0; i < op.bytes / 4; ++i) wave.row(result.index + i)[lane] = old >> i * 32;
  });
}

}  // namespace rewarp::sim
