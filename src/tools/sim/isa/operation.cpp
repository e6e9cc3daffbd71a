#include "tools/sim/isa/operation.h"

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <cstring>

namespace rewarp::sim {
namespace {

struct Buffer {
  alignas(32) uint32_t low[kMaxLanes];
  alignas(32) uint32_t high[kMaxLanes];
};

/// A loop of fixed length, which the compiler turns into a few vector instructions.
template <class Function>
void forAllLanes(unsigned lanes, Function function) {
#pragma GCC ivdep
  for (unsigned lane = 0; lane < kLanesPerPass; ++lane) function(lane);
  if (lanes == kLanesPerPass) return;
#pragma GCC ivdep
  for (unsigned lane = kLanesPerPass; lane < kMaxLanes; ++lane) function(lane);
}

/// All ones for a lane that is in the mask.
uint32_t spread(uint64_t mask, unsigned lane) {
  return -(static_cast<uint32_t>(lane < 32 ? mask : mask >> 32) >> (lane & 31) & 1);
}

bool isFloat(Type type) { return type == Type::F16 || type == Type::F32 || type == Type::F64; }

// MODE holds two bits of rounding for f32 and two for the other types, then likewise for denormals.
constexpr unsigned kKeepInputs = 1, kKeepOutputs = 2;
bool flushes(uint32_t mode, Type type, unsigned which) {
  return isFloat(type) && !(mode >> (type == Type::F32 ? 4 : 6) & which);
}

int hostRounding(uint32_t mode, const VectorOp& op) {
  constexpr int kModes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
  // LLVM sets the f64 bits for a conversion from f64 to f32.
  const bool isSingle = op.result == Type::F32 && op.sources[0] != Type::F64;
  return isFloat(op.result) ? kModes[bitField(mode, isSingle ? 0 : 2, 2)] : FE_TONEAREST;
}

void flushDenormals(Type type, unsigned lanes, uint32_t* low, uint32_t* high) {
  if (type == Type::F64) {
    forAllLanes(lanes, [=](unsigned lane) {
      if (!(high[lane] & 0x7ff00000)) low[lane] = 0, high[lane] &= 0x80000000;
    });
    return;
  }
  const uint32_t exponent = type == Type::F32 ? 0x7f800000 : 0x7c00, sign = type == Type::F32 ? 0x80000000 : 0x8000;
  forAllLanes(lanes, [=](unsigned lane) { low[lane] &= low[lane] & exponent ? ~0U : sign; });
}

Row fetch(Wave& wave, const Operand& source, Buffer& buffer) {
  const bool isWide = widthOf(source.type) == 64;
  if (source.isVector()) return {wave.row(source.index), isWide ? wave.row(source.index + 1) : buffer.high};
  const uint64_t bits = source.read(wave);
  if (source.type == Type::Mask) {
    forAllLanes(wave.lanes, [&](unsigned lane) { buffer.low[lane] = spread(bits, lane); });
  } else if (source.type == Type::LaneIndex) {
    forAllLanes(wave.lanes, [&](unsigned lane) { buffer.low[lane] = lane; });
  } else {
    forAllLanes(wave.lanes, [&](unsigned lane) { buffer.low[lane] = bits; });
    if (isWide) forAllLanes(wave.lanes, [&](unsigned lane) { buffer.high[lane] = bits >> 32; });
  }
  return {buffer.low, buffer.high};
}

bool needsModifying(const Wave& wave, const Operand& source) {
  return source.offset || source.width < widthOf(source.type) % 64 || source.negated || source.absolute ||
         flushes(wave.mode, source.type, kKeepInputs);
}

Row modify(const Wave& wave, const Operand& source, Row row, Buffer& buffer) {
  const unsigned lanes = wave.lanes, width = widthOf(source.type);
  const unsigned up = 32 - source.offset - source.width, down = 32 - source.width;
  const uint32_t kept = source.signExtends ? ~0U : ~0U >> down;
  forAllLanes(lanes,
              [&](unsigned lane) { buffer.low[lane] = static_cast<int32_t>(row.low[lane] << up) >> down & kept; });
  if (width == 64) forAllLanes(lanes, [&](unsigned lane) { buffer.high[lane] = row.high[lane]; });
  if (source.widensHalf) {
    if (flushes(wave.mode, Type::F16, kKeepInputs)) flushDenormals(Type::F16, lanes, buffer.low, buffer.high);
    forAllLanes(lanes,
                [&](unsigned lane) { buffer.low[lane] = std::bit_cast<uint32_t>(floatFromHalf(buffer.low[lane])); });
  }
  uint32_t* top = width == 64 ? buffer.high : buffer.low;
  const uint32_t sign = width == 16 ? 0x8000 : 0x80000000;
  const uint32_t cleared = source.absolute ? sign : 0, flipped = source.negated ? sign : 0;
  forAllLanes(lanes, [=](unsigned lane) { top[lane] = (top[lane] & ~cleared) ^ flipped; });
  if (flushes(wave.mode, source.type, kKeepInputs)) flushDenormals(source.type, lanes, buffer.low, buffer.high);
  return {buffer.low, buffer.high};
}

template <class T>
void scaleAndClamp(const Operation& operation, unsigned lanes, Results& results) {
  for (unsigned lane = 0; lane < lanes; ++lane) {
    double value = lanewise::load<T>({results.low, results.high}, lane) * double{operation.factor};
    if (operation.clamps) value = value > 0 ? std::min(value, 1.0) : 0;
    lanewise::store(results, lane, static_cast<T>(value));
  }
}

void blend(uint32_t* to, const uint32_t* from, uint64_t mask, unsigned lanes) {
  if (mask == lowBits(lanes)) return forAllLanes(lanes, [=](unsigned lane) { to[lane] = from[lane]; });
  forAllLanes(lanes, [=](unsigned lane) { to[lane] ^= (to[lane] ^ from[lane]) & spread(mask, lane); });
}

void writeField(Wave& wave, const Operation& operation, const Operation::Outcome& outcome) {
  const Operand& result = operation.result;
  uint32_t* row = wave.row(result.index);
  const unsigned up = 32 - result.width, offset = result.offset;
  const uint32_t field = ~0U >> up << offset;
  const uint32_t kept = operation.rest == Operation::Rest::Kept ? ~field : 0;
  const uint32_t taken = operation.rest == Operation::Rest::SignExtended ? ~0U : field;
  uint32_t merged[kMaxLanes];
  forAllLanes(wave.lanes, [&](unsigned lane) {
    const uint32_t extended = static_cast<int32_t>(outcome.values.low[lane] << up) >> up;
    merged[lane] = (row[lane] & kept) | (extended << offset & taken);
  });
  blend(row, merged, outcome.lanes, wave.lanes);
}

uint64_t gather(const uint32_t* flags, unsigned lanes) {
  uint64_t mask = 0;
  for (unsigned first = 0; first < lanes; first += 32) {
    uint32_t part = 0;
    for (unsigned lane = 0; lane < 32; ++lane) part |= flags[first + lane] << lane;
    mask |= uint64_t{part} << first;
  }
  return mask;
}

}  // namespace

void Operation::compute(Wave& wave, Outcome& outcome) const {
  outcome.lanes = isScalar ? 1 : wave.exec();
  Buffer buffers[kMaxSources];
  Row rows[kMaxSources];
  for (unsigned i = 0; i < kMaxSources && op->sources[i] != Type::None; ++i) {
    rows[i] = fetch(wave, sources[i], buffers[i]);
    if (i == 0 && dpp) {
      const uint64_t written = dpp->permute(wave, rows[0].low, buffers[0].low);
      if (widthOf(sources[0].type) == 64) dpp->permute(wave, rows[0].high, buffers[0].high);
      outcome.lanes &= written;
      rows[0] = {buffers[0].low, buffers[0].high};
    }
    if (needsModifying(wave, sources[i])) rows[i] = modify(wave, sources[i], rows[i], buffers[i]);
  }

  const int rounding = wave.mode & 0xf ? hostRounding(wave.mode, *op) : FE_TONEAREST;
  if (rounding != FE_TONEAREST) std::fesetround(rounding);
  for (unsigned first = 0; first < wave.lanes; first += kLanesPerPass) op->compute(rows, outcome.values, first);
  if (clamps || factor != 1) {
    const auto adjust = op->result == Type::F16   ? scaleAndClamp<Half>
                        : op->result == Type::F32 ? scaleAndClamp<float>
                                                  : scaleAndClamp<double>;
    adjust(*this, wave.lanes, outcome.values);
  }
  if (rounding != FE_TONEAREST) std::fesetround(FE_TONEAREST);
  if (flushes(wave.mode, op->result, kKeepOutputs)) {
    flushDenormals(op->result, wave.lanes, outcome.values.low, outcome.values.high);
  }
}

void Operation::write(Wave& wave, const Outcome& outcome) const {
  const Results& values = outcome.values;
  if (isScalar) {
    if (op->hasFlag) wave.scc = values.flags[0];
    if (op->result != Type::None) result.write(wave, values.low[0]);
    return;
  }
  if (result.isVector() && result.width < 32) {
    writeField(wave, *this, outcome);
  } else if (result.isVector()) {
    blend(wave.row(result.index), values.low, outcome.lanes, wave.lanes);
    if (result.count == 2) blend(wave.row(result.index + 1), values.high, outcome.lanes, wave.lanes);
  }
  if (!op->hasFlag) return;
  const uint64_t mask = gather(values.flags, wave.lanes) & outcome.lanes;
  flag.write(wave, mask);
  if (writesExec) scalarRegister(kExec, wave.lanes / 32).write(wave, mask);
}

}  // namespace rewarp::sim
