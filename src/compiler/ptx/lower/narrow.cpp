#include "compiler/ptx/lower/narrow.h"

#include "compiler/ptx/lower/kernel.h"
#include "compiler/ptx/services.h"

namespace rewarp::ptx {
namespace {

using ir::Space;

constexpr uint32_t kWindowBytes = 1 << 24;

uint32_t windowOf(Space space) { return space == Space::Shared ? 0xfd000000 : space == Space::Local ? 0xfe000000 : 0; }

}  // namespace

bool isNarrowAddress(Emitter& e, const Operand& operand) {
  return e.symbol().module->mayBeNarrow && operand.is(Operand::Kind::Register) &&
         e.function().vars[operand.index] == Type::B32;
}

Value widenAddress(Emitter& e, Value narrow, Space space) {
  Value wide = e.apply(Op::Add, e.service(kNarrowBaseVariable), e.resize(narrow, Type::B64));
  if (space == Space::Global) return wide;
  for (const Space each : {Space::Shared, Space::Local}) {
    const Value offset = e.emitWith(Op::Sub, narrow, windowOf(each));
    wide = e.select(e.emitWith(Op::LessU, offset, kWindowBytes), e.toGeneric({each, offset}), wide);
  }
  return wide;
}

Value narrowGlobalAddress(Emitter& e, Value wide) {
  return e.resize(e.apply(Op::Sub, wide, e.service(kNarrowBaseVariable)), Type::B32);
}

void convertNarrowAddress(Emitter& e) {
  if (!e.symbol().module->mayBeNarrow) e.reject("a 32-bit generic address needs .address_size 32");
  if (e.space() == Space::Param) e.reject("a parameter has no 32-bit generic address");
  e.out(e.emitWith(e.has("to") ? Op::Sub : Op::Add, e.in(1), windowOf(e.space())));
}

}  // namespace rewarp::ptx
