// Assumes that the kernel will only run with the given block size.

#include "compiler/ir/passes/edit.h"
#include "compiler/ir/passes/passes.h"

namespace rewarp::ir {

void specialize(Function& function, Dim3 block) {
  expandInstructions(function, [&](Builder& builder, const Inst& inst) {
    if (inst.op != Op::Special) return kNone;
    switch (inst.immAs<Special>()) {
      case Special::BlockSizeX: return builder.word(block.x);
      case Special::BlockSizeY: return builder.word(block.y);
      case Special::BlockSizeZ: return builder.word(block.z);
      case Special::ThreadX: return block.x == 1 ? builder.word(0) : kNone;
      case Special::ThreadY: return block.y == 1 ? builder.word(0) : kNone;
      case Special::ThreadZ: return block.z == 1 ? builder.word(0) : kNone;
      case Special::Warp: return block.count() <= kWarpSize ? builder.word(0) : kNone;
      default: return kNone;
    }
  });
}

}  // namespace rewarp::ir
