#include "compiler/codegen/cpu/lower.h"

#include "compiler/ir/capabilities.h"
#include "compiler/ir/passes/edit.h"
#include "compiler/ir/passes/passes.h"
#include "compiler/ir/validate.h"
#include "support/processor.h"

namespace rewarp::codegen::cpu {
namespace {

using namespace ir;

/// Each thread gets one run of bytes, as generic pointers need.
bool placeLinearly(Builder& b, Inst& inst) {
  const auto start = [&] { return b.emitWith(Op::Mul, b.special(Special::Lane), b.function().frameBytes); };
  if (inst.op == Op::InSpace) return false;
  if (inst.op != Op::FromGeneric) {
    inst.args[0] = b.emit(Op::Add, {inst.args[0], start()});
    return false;
  }
  b.append({{}, Op::Sub, {b.emit(inst.op, inst.args, inst), start()}, inst.results});
  return true;
}

/// The lanes' copies of each word lie side by side, so that an access at one index is one vector access. Word w of lane
/// l is at byte (32 w + l) * 4.
bool interleave(Builder& b, const Inst& inst) {
  const bool loads = inst.op == Op::Load;
  const std::vector<Value> elements = loads ? inst.results : std::vector(inst.args.begin() + 1, inst.args.end());
  const Type type = b.typeOf(elements[0]);
  const Value column = b.emitWith(Op::Mul, b.special(Special::Lane), 4);
  const auto address = [&](uint64_t offset) {
    Value byte = b.emitWith(Op::Add, inst.args[0], offset);
    if (type >= Type::B32) return b.emit(Op::Add, {b.emitWith(Op::Mul, byte, kWarpSize), column});
    const Value row = b.emitWith(Op::Mul, b.emitWith(Op::And, byte, ~3U), kWarpSize);
    return b.emit(Op::Add, {b.emit(Op::Add, {row, b.emitWith(Op::And, byte, 3)}), column});
  };
  const Attributes local{.space = Space::Local};
  for (size_t i = 0; i < elements.size(); ++i) {
    const Value element = elements[i];
    const uint64_t offset = i * bytesOf(type);
    if (type != Type::B64) {
      b.append(loads ? Inst{local, Op::Load, {address(offset)}, {element}}
                     : Inst{local, Op::Store, {address(offset), element}});
    } else if (loads) {
      const auto half = [&](uint64_t at) {
        return b.resize(b.emitAs(Type::B32, Op::Load, {address(at)}, local), type);
      };
      b.append({{}, Op::Or, {half(offset), b.emitWith(Op::Shl, half(offset + 4), 32)}, {element}});
    } else {
      b.emit(Op::Store, {address(offset), b.resize(element, Type::B32)}, local);
      b.emit(Op::Store, {address(offset + 4), b.resize(b.emitWith(Op::ShrU, element, 32), Type::B32)}, local);
    }
  }
  return true;
}

/// Changes no value, but shows the shape analysis its bound.
Value boundGridIndex(Builder& b, const Inst& inst) {
  const auto which = inst.immAs<Special>();
  if (inst.op != Op::Special || (which != Special::BlockX && which != Special::GridSizeX)) return kNone;
  return b.emitWith(Op::And, b.special(which), Geometry::kWideGrid - 1);
}

/// A vector of bytes or halves moves as whole words, which shifts take apart more cheaply than shuffles would.
bool accessAsWords(Builder& b, const Inst& inst) {
  if (inst.op != Op::Load && inst.op != Op::Store) return false;
  const bool loads = inst.op == Op::Load;
  const std::vector<Value> elements = loads ? inst.results : std::vector(inst.args.begin() + 1, inst.args.end());
  const unsigned bits = bitsOf(b.typeOf(elements[0]));
  if (bits >= 32 || elements.size() == 1) return false;
  const Type word = bits * elements.size() == 16 ? Type::B16 : Type::B32;
  const size_t perWord = bitsOf(word) / bits;
  std::vector<Value> words{inst.args[0]};
  if (loads) words = b.emitMany(Op::Load, words, std::vector(elements.size() / perWord, word), inst);
  for (size_t i = 0; i < elements.size(); ++i) {
    const uint64_t shift = i % perWord * bits;
    if (loads) {
      b.append({{}, Op::Truncate, {b.emitWith(Op::ShrU, words[i / perWord], shift)}, {elements[i]}});
      continue;
    }
    if (shift == 0) words.push_back(b.constant(word, 0));
    words.back() = b.emit(Op::Or, {words.back(), b.emitWith(Op::Shl, b.resize(elements[i], word), shift)});
  }
  if (!loads) b.emit(Op::Store, words, inst);
  return true;
}

/// All functions of a kernel must agree on the layout.
void layOutLocalMemory(Function& function, bool hasCallees) {
  const bool escapes = hasCallees || anyInst(function, [](const Inst& inst) {
                         return inst.space == Space::Local && inst.op != Op::Load && inst.op != Op::Store;
                       });
  rewriteInstructions(function, [&](Builder& builder, Inst& inst) {
    return inst.space == Space::Local && (escapes ? placeLinearly(builder, inst) : interleave(builder, inst));
  });
}

}  // namespace

ir::Function lowerForCpu(const ir::Kernel& kernel, const Geometry& geometry, uint32_t callee) {
  Function function = callee == kNone ? kernel.body : kernel.callees[callee];
  Capabilities capabilities = kScalarCapabilities;
  capabilities.doubleProducts = true;
  capabilities.halfPairs = hostProcessor().levelNumber >= 3;
  expandMissing(function, capabilities);
  specialize(function, geometry.block);
  if (!geometry.wideGrid) expandInstructions(function, boundGridIndex);
  expandApproximations(function);
  expandFlushing(function);
  if (hostProcessor().levelNumber < 4) expandBoundedRounding(function);
  narrowIntegers(function);
  rewriteInstructions(function, accessAsWords);
  layOutLocalMemory(function, !kernel.callees.empty());
  if (!kernel.callees.empty()) passInMemory(function);
  function.frameBytes = localBytesOf(kernel);
  simplify(function);
  structure(function);
  if (addLoopVersions(function, geometry.block)) {
    simplify(function);
    structure(function);
  }
  countFromStarts(function, geometry.block);
  mergeNarrowLoads(function, geometry.block);
  validate(function, "lowering for the CPU");
  return function;
}

}  // namespace rewarp::codegen::cpu
