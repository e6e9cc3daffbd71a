#include "compiler/codegen/gpu/bind.h"

#include "compiler/codegen/gpu/trap_place.h"
namespace rewarp::codegen::gpu {
namespace {

using ir::Builder;
using ir::Op;
using ir::Special;
using ir::Type;
using ir::Value;

// The first twelve Specials come in threes: X, Y, Z.
size_t axisOf(Special which) { return static_cast<size_t>(which) % 3; }
Special along(Special x, size_t axis) { return static_cast<Special>(static_cast<size_t>(x) + axis); }
bool isAxisOf(Special which, Special x) { return which >= x && which <= along(x, 2); }

ir::Attributes faultAccess(ir::Scope scope) {
  return {.space = ir::Space::Global, .order = ir::Order::Relaxed, .scope = scope};
}

}  // namespace

std::optional<uint32_t> Binder::known(Special which) const {
  if (which == Special::DynamicSharedBytes && !variant_.dynamicShared) return 0;
  if (!variant_.block) return std::nullopt;
  const uint32_t sizes[] = {variant_.block->x, variant_.block->y, variant_.block->z};
  if (isAxisOf(which, Special::BlockSizeX)) return sizes[axisOf(which)];
  if (isAxisOf(which, Special::ThreadX) && sizes[axisOf(which)] == 1) return 0;
  return std::nullopt;
}

Value Binder::read(Builder& b, Type type, size_t offset) const {
  return b.emitAs(type, Op::Load, {b.word(offset_ + offset)}, {.space = ir::Space::Param});
}

Value Binder::linear(Builder& b, Special index, Special size) const {
  Value sum = special(b, along(index, 2));
  for (const size_t axis : {1, 0}) {
    const Value scaled = b.emit(Op::Mul, {sum, special(b, along(size, axis))});
    sum = b.emit(Op::Add, {scaled, special(b, along(index, axis))});
  }
  return sum;
}

Value Binder::blockOfSlice(Builder& b, size_t axis) const {
  const auto size = [&](size_t of) { return b.resize(special(b, along(Special::GridSizeX, of)), Type::B64); };
  const Value first = read(b, Type::B64, offsetof(LaunchValues, firstBlock));
  Value index = b.emit(Op::Add, {first, b.resize(b.special(Special::BlockX), Type::B64)});
  for (size_t inner = 0; inner < axis; ++inner) index = b.emit(Op::DivU, {index, size(inner)});
  return b.resize(b.emit(Op::RemU, {index, size(axis)}), Type::B32);
}

Value Binder::special(Builder& b, Special which) const {
  if (const auto number = known(which)) return b.word(*number);
  if (isAxisOf(which, Special::BlockSizeX)) return word(b, offsetof(LaunchValues, block) + 4 * axisOf(which));
  if (isAxisOf(which, Special::GridSizeX)) return word(b, offsetof(LaunchValues, grid) + 4 * axisOf(which));
  if (isAxisOf(which, Special::BlockX) && variant_.sliced) return blockOfSlice(b, axisOf(which));
  switch (which) {
    case Special::Warp: return b.emitWith(Op::ShrU, linear(b, Special::ThreadX, Special::BlockSizeX), 5);
    case Special::DynamicSharedBytes: return word(b, offsetof(LaunchValues, dynamicSharedBytes));
    case Special::ProcessorCount: return word(b, offsetof(LaunchValues, processors));
    case Special::Processor: {
      const Value block = linear(b, Special::BlockX, Special::GridSizeX);
      return b.emit(Op::RemU, {block, special(b, Special::ProcessorCount)});
    }
    default: return b.special(which);
  }
}

ir::Expansion Binder::bind(Builder& b, const ir::Inst& inst) const {
  if (inst.op == Op::Special) return std::vector{special(b, inst.immAs<Special>())};
  if (inst.op == Op::VariableAddress) return std::vector{read(b, Type::B64, sizeof(LaunchValues) + 8 * inst.imm)};
  if (inst.op != Op::Trap) return {};
  const Value number = b.emitWith(Op::Add, word(b, offsetof(LaunchValues, firstTrap)), inst.imm);
  const Value onDevice = read(b, Type::B64, offsetof(LaunchValues, faultOnDevice));
  // Only the first trap is reported. The later ones may be its consequences.
  const Value earlier = b.emit(Op::CompareExchange, {onDevice, b.word(0), number}, faultAccess(ir::Scope::Device));
  emitIf(b, b.emitWith(Op::Equal, earlier, 0), [&] {
    b.emit(Op::Store,
           {b.emitWith(Op::Add, onDevice, offsetof(FaultWords, launch)), word(b, offsetof(LaunchValues, number))},
           faultAccess(ir::Scope::Device));
    const Value onHost = read(b, Type::B64, offsetof(LaunchValues, faultOnHost));
    uint64_t offset = TrapPlace::kOffset;
    const auto tell = [&](Value value) {
      b.emit(Op::Store, {b.emitWith(Op::Add, onHost, offset), value}, faultAccess(ir::Scope::System));
      offset += sizeof(uint32_t);
    };
    tell(b.word(1));
    using enum Special;
    for (const Special which : {BlockX, BlockY, BlockZ, ThreadX, ThreadY, ThreadZ}) tell(b.special(which));
    b.emit(Op::Store, {onHost, number}, faultAccess(ir::Scope::System));
  });
  b.terminate(Op::Exit);
  return std::vector<Value>{};
}

// The word changes during a launch only to that launch's own number, so the load can be a cached, scalar one. But a
// compiler may move such a load before the wait of a kernel that starts early. The later ones cannot pass the exit.
void Binder::exitAfterEarlierTrap(Builder& b, bool startsEarly) const {
  const ir::Attributes access =
      startsEarly ? faultAccess(ir::Scope::Block) : ir::Attributes{.readOnly = true, .space = ir::Space::Global};
  emitIf(b, b.emitWith(Op::NotEqual, word(b, offsetof(LaunchValues, mayFollowTrap)), 0), [&] {
    const Value words = read(b, Type::B64, offsetof(LaunchValues, faultOnDevice));
    const Value launch =
        b.emitAs(Type::B32, Op::Load, {b.emitWith(Op::Add, words, offsetof(FaultWords, launch))}, access);
    const Value isOther = b.emit(Op::NotEqual, {launch, word(b, offsetof(LaunchValues, number))});
    emitIf(b, b.emit(Op::And, {b.emitWith(Op::NotEqual, launch, 0), isOther}), [&] { b.terminate(Op::Exit); });
  });
}

void Binder::exitAfterFault(Builder& b) const {
  const Value address = read(b, Type::B64, offsetof(LaunchValues, faultOnDevice));
  const Value fault = b.emitAs(Type::B32, Op::Load, {address}, faultAccess(ir::Scope::Device));
  emitIf(b, b.emitWith(Op::NotEqual, fault, 0), [&] { b.terminate(Op::Exit); });
}

}  // namespace rewarp::codegen::gpu
