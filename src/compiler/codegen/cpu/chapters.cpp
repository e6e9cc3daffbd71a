#include "compiler/codegen/cpu/chapters.h"

#include "compiler/codegen/cpu/chains.h"
#include "support/format.h"

namespace rewarp::codegen::cpu {

using llvm::Value;

void emitStraight(Emitter& e, std::span<const ir::Inst> insts) {
  while (!insts.empty()) {
    const size_t movable = countMovable(insts);
    if (movable != 0) {
      emitMovable(e, insts.first(movable));
    } else {
      (ir::has(insts[0].op, ir::kCollective) ? emitCollective : emitAccess)(e, insts[0]);
    }
    insts = insts.subspan(std::max<size_t>(movable, 1));
  }
}

void emitChapter(Emitter& e, std::span<const ir::Inst> insts) {
  constexpr auto kGoesOn = static_cast<uint32_t>(Stop::Finished);
  // It takes the WarpState in place of the Round, and one frame in place of all.
  llvm::Signature signature = e.b.function().signature();
  signature.name = format("chapter{}", e.chaptersEmitted++);
  signature.prefix = "internal";
  signature.attributes += " noinline";
  signature.parameters[0].attributes.clear();
  signature.parameters.push_back({llvm::kI32});
  llvm::Builder b(e.b.module(), e.b.module().define(signature));
  Emitter inner(e.plan, b);
  inner.warp = b.function().parameter(0);
  inner.frame = b.function().parameter(2);
  inner.mask = e.maskIsFull() ? e.mask : b.function().parameter(3);
  emitStraight(inner, insts);
  b.ret(llvm::i32(kGoesOn));

  const Value stop = e.b.call(b.function(), {e.warp, e.block, e.frame, e.mask});
  const llvm::Block failed = e.b.addBlock(), next = e.b.addBlock();
  e.b.branch(e.b.compare("eq", stop, kGoesOn), next, failed, llvm::Expect::True);
  e.b.moveTo(failed);
  e.b.ret(stop);
  e.b.moveTo(next);
  e.startStretch();
  e.forwarding = {};
}

}  // namespace rewarp::codegen::cpu
