#include "compiler/codegen/cpu/abi.h"

namespace rewarp::codegen::cpu {

using ir::Op, ir::Space;

Access describeAccess(const ir::Function& function, const ir::Inst& inst) {
  const bool stores = inst.op == Op::Store;
  const bool window = inst.space > Space::Global;
  Access access{.elementBytes = static_cast<uint8_t>(bytesOf(function.typeOf(stores ? inst.args[1] : inst.results[0]))),
                .count = static_cast<uint8_t>(stores ? inst.args.size() - 1 : inst.results.size()),
                .exclusive = window,
                .exchanges = inst.op == Op::CompareExchange,
                .combine = inst.immAs<ir::Combine>(),
                .flush = inst.flush && !window};
  const bool byElement = inst.op == Op::Load && inst.imm == kAlignedByElement;
  access.alignment = uint64_t{access.elementBytes} * (byElement ? 1 : access.count);
  return access;
}

uint64_t windowBytes(const ir::Function& function, Space space) {
  return space == Space::Shared  ? kSharedBytes
         : space == Space::Local ? uint64_t{kWarpSize} * function.frameBytes
                                 : kParameterBytes;
}

}  // namespace rewarp::codegen::cpu
