#include "compiler/codegen/cpu/addresses.h"

#include <algorithm>
#include <bit>

#include "support/bits.h"
#include "support/format.h"
#include "support/processor.h"

namespace rewarp::codegen::cpu {
namespace {

using ir::Op, ir::Shape, ir::Space;
using llvm::Builder, llvm::kI32, llvm::kI64, llvm::kPointer, llvm::Value;

bool isNearby(int64_t offset) { return offset > -AddressedAccess::kNearby && offset < AddressedAccess::kNearby; }
bool isNearby(const Shape& shape) { return isNearby(shape.lowestOffset()) && isNearby(shape.highestOffset()); }

Value orOfLanes(Builder& b, const Value& vector) {
  return b.intrinsic(vector.type.element(), "vector.reduce.or", {vector.type}, {vector});
}

}  // namespace

AddressedAccess::AddressedAccess(Emitter& emitter, const ir::Inst& instruction)
    : e(emitter),
      inst(instruction),
      access(describeAccess(e.plan.function, inst)),
      element(llvm::Type::integer(8 * access.elementBytes)),
      bytes(access.elementBytes * access.count),
      alignment(access.alignment),
      inWindow(inst.space > Space::Global),
      strong(inst.order != ir::Order::Weak && !inWindow),
      address_(inst.args[0]),
      shape_(e.shape(address_)) {
  // A constant that was added last becomes a displacement, so that neighbouring accesses share all other work.
  const ir::Inst* sum = e.recentDefinition(address_);
  if (sum != nullptr && sum->op == Op::Add && e.plan.function.isConstant(sum->args[1])) {
    const int64_t constant = signExtend(e.plan.function.bitsOfConstant(sum->args[1]), e.typeOf(address_).width);
    if (isNearby(constant) && constant % alignment == 0) {
      displacement_ = constant;
      address_ = sum->args[0];
    }
  }
  known_ = !shape_.isVarying() && (!inWindow || isNearby(shape_));
  if (known_) {
    parts_ = e.parts(address_);
  } else {
    const Shape& guess = e.plan.predicted[address_];
    const bool useful = guess.flatGroups() > Shape::kMaxGroups && guess.lowestOffset() == 0 && isNearby(guess);
    shape_ = useful ? Shape{guess.groups, guess.offsets} : Shape::varying();
  }
}

Value AddressedAccess::pointer(unsigned group, int64_t offset) const {
  const Value start = inWindow && known_ ? e.b.offset(e.window(inst.space), e.b.resize(parts_[group], 64, true))
                                         : e.b.cast("inttoptr", parts_[group], kPointer);
  return e.b.offset(start, static_cast<uint64_t>(displacement_ + offset));
}

void AddressedAccess::forEachPointer(const std::vector<int>& picked,
                                     const std::function<void(const Value&)>& visit) const {
  Builder& b = e.b;
  if (hasFixedOffsets() && std::ranges::all_of(picked, [&](int lane) { return shape_.offsets[lane] % bytes == 0; })) {
    Value bits = llvm::i32(0);
    for (unsigned group = 0; group < shape_.groups; ++group) bits = b.binary("or", bits, b.resize(base(group), 32));
    e.requireAligned(bits, bytes);
    for (const int lane : picked) visit(pointer(shape_.groupOf(lane), static_cast<int64_t>(shape_.offsets[lane])));
    return;
  }
  const Indexed indexed = lanes();
  const Value indices = b.shuffle(indexed.index, picked);
  const Value low = b.binary("mul", b.resize(indices, 32), indexed.scale);
  const Value start = inWindow ? llvm::i32(0) : b.resize(indexed.base, 32);
  e.requireAligned(
      indexed.scale % bytes == 0 ? start : orOfLanes(b, b.binary("add", low, b.splat(start, picked.size()))), bytes);
  // Through memory, since a load is cheaper than taking an element out of a register. It would have to wait for the
  // upper half of a store of 64 bytes, though.
  const Value saved = b.offset(e.scratch, offsetof(Scratch, absolute));
  const unsigned width = indices.type.width, step = std::min(256 / width, indices.type.lanes);
  for (unsigned first = 0; first < picked.size(); first += step)
    b.store(e.slice(indices, first, step), b.offset(saved, first * width / 8), {.alignment = 32, .isVolatile = true});
  const Value origin = b.offset(b.cast("inttoptr", indexed.base, kPointer), static_cast<uint64_t>(displacement_));
  for (size_t i = 0; i < picked.size(); ++i) {
    const Value index = b.load(indices.type.element(), b.offset(saved, i * width / 8), {.isVolatile = true});
    visit(b.offset(origin, b.binary("mul", b.resize(index, 64, indexed.isSigned), indexed.scale)));
  }
}

// Works out from each group's first lane what every lane would hold if the prediction were right, and compares.
Value AddressedAccess::testPrediction() {
  Builder& b = e.b;
  Indexed indexed = lanes();
  ir::LaneValues steps = shape_.offsets;
  if (std::any_of(steps.begin(), steps.end(),
                  [&](uint64_t step) { return indexed.scale == 0 || step % indexed.scale != 0; })) {
    indexed = {llvm::i64(0), e.vector(address_)};
  }
  for (uint64_t& step : steps) step /= indexed.scale;
  const unsigned size = kWarpSize / shape_.groups;
  const llvm::Type type = indexed.index.type.element();
  // What is added to a whole group needs no test. Accesses that differ only in that then share theirs.
  Parts addends(shape_.groups, llvm::constant(type, 0));
  if (const ir::Inst* sum = indexed.source == ir::kNone ? nullptr : e.recentDefinition(indexed.source)) {
    for (size_t side = 0; side < 2 && sum->op == Op::Add; ++side) {
      if (e.shape(sum->args[side]).flatGroups() > shape_.groups) continue;
      addends = e.flat(sum->args[side], shape_.groups);
      indexed.index = e.vector(sum->args[1 - side]);
      break;
    }
  }
  Value holds = b.compare("eq", e.mask, ir::kFullMask);
  Parts expected;
  for (unsigned lane = 0; lane < kWarpSize; lane += size) {
    const Value tested = b.binary("sub", b.extract(indexed.index, lane), steps[lane]);
    expected.push_back(b.splat(tested, size));
    const Value first = b.binary("add", tested, addends[lane / size]);
    // In this range no index of the group wraps, whether it is signed or not.
    if (type == kI32) holds = b.binary("and", holds, b.compare("ult", first, INT32_MAX - kNearby));
    parts_.push_back(b.binary("add", indexed.base, b.binary("mul", b.resize(first, 64), indexed.scale)));
  }
  const Value all = b.binary("add", e.concatenate(expected), llvm::constantVector(type, steps));
  const Value wrong = hostProcessor().levelNumber >= 4 ? b.bitcast(b.compare("ne", all, indexed.index), kI32)
                                                       : orOfLanes(b, b.binary("xor", all, indexed.index));
  return b.binary("and", holds, b.compare("eq", wrong, 0));
}

AddressedAccess::Indexed AddressedAccess::lanes() const {
  if (inWindow) return {e.b.cast("ptrtoint", e.window(inst.space), kI64), e.vector(address_), 1, true, address_};
  const std::optional<Indexed> indexed = decompose(e, address_);
  return indexed ? *indexed : Indexed{llvm::i64(0), e.vector(address_)};
}

// Spares the 64-bit vector arithmetic, which takes twice the registers and has no multiplication before AVX-512.
std::optional<AddressedAccess::Indexed> AddressedAccess::decompose(Emitter& e, ir::Value address) {
  const ir::Inst* step = e.recentDefinition(address);
  if (step == nullptr) return std::nullopt;
  if (step->op == Op::ExtendS || step->op == Op::ExtendU) {
    const bool isSigned = step->op == Op::ExtendS;
    return Indexed{llvm::i64(0), e.b.resize(e.vector(step->args[0]), 32, isSigned), 1,
                   isSigned || e.typeOf(step->args[0]).width < 32,
                   e.typeOf(step->args[0]) == kI32 ? step->args[0] : ir::kNone};
  }
  if (step->op != Op::Add && step->op != Op::Mul && step->op != Op::Shl) return std::nullopt;
  const size_t fixed = step->op == Op::Add && e.shape(step->args[0]).isUniform() ? 0 : 1;
  const Shape& other = e.shape(step->args[fixed]);
  if (!other.isUniform() || (step->op != Op::Add && !other.base)) return std::nullopt;
  std::optional<Indexed> indexed = decompose(e, step->args[1 - fixed]);
  if (indexed && step->op == Op::Add) {
    indexed->base = e.b.binary("add", indexed->base, e.any(step->args[fixed]));
  } else if (indexed) {
    const uint64_t factor = step->op == Op::Mul ? *other.base : uint64_t{1} << *other.base % 64;
    indexed->base = e.b.binary("mul", indexed->base, factor);
    indexed->scale *= factor;
  }
  return indexed;
}

ShapedAccess AddressedAccess::passShape() const {
  ShapedAccess shaped{access};
  shaped.addressing = Addressing::Shaped;
  shaped.groupShift = static_cast<uint8_t>(std::countr_zero(kWarpSize / shape_.groups));
  shaped.scale = static_cast<int64_t>(static_cast<uint64_t>(shape_.wrapFactor) << 32);
  std::ranges::copy(shape_.offsets, shaped.offsets);
  std::ranges::copy(shape_.wrapDistances(), shaped.wrapDistances);
  for (unsigned group = 0; group < shape_.groups; ++group) {
    e.storeField(pointer(group, 0), e.scratch, offsetof(Scratch, bases) + 8 * group);
    if (shape_.wrapFactor != 0)
      e.storeField(e.b.resize(room(group), 64), e.scratch, offsetof(Scratch, rooms) + 8 * group);
  }
  describeOctets(shaped);
  shaped.dense = isDense(shaped) ? 1 : 0;
  return shaped;
}

// Eight lanes can move at once if they ascend evenly; a store may leave no gaps.
void AddressedAccess::describeOctets(ShapedAccess& shaped) const {
  const uint64_t step = shape_.offsets[1];
  bool even = !strong && step % bytes == 0 && step <= 64 && (inst.op == Op::Load || step == bytes);
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    even &= shape_.offsets[lane] - shape_.offsets[lane & ~7U] == lane % 8 * step &&
            shaped.wrapDistances[lane] <= shaped.wrapDistances[lane | 7U];
  }
  if (even) shaped.octetBytes = static_cast<uint32_t>(7 * step + bytes);
}

bool AddressedAccess::isDense(const ShapedAccess& shaped) const {
  bool dense = !strong && access.count == 1 && (inst.op == Op::Load || inst.op == Op::Store);
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    const unsigned index = lane % (kWarpSize / shape_.groups);
    dense &= shape_.offsets[lane] == index * bytes && shaped.wrapDistances[lane] < kWarpSize;
  }
  return dense;
}

Parts AddressedAccess::goLaneByLane() const { return canGather() ? gather() : callRoutine(); }

Parts AddressedAccess::callRoutine() const {
  const size_t stride = kWarpSize * access.elementBytes;
  for (size_t i = 1; i < inst.args.size(); ++i) e.storeField(e.vector(inst.args[i]), e.scratch, (i - 1) * stride);
  const bool transfers = inst.op == Op::Load || inst.op == Op::Store;
  Value description;
  if (access.flush && inst.space == Space::Generic) {
    // Whether it flushes depends on where it lands.
    e.storeField(e.vector(inst.args[0]), e.scratch, offsetof(Scratch, absolute));
    e.storeField(e.window(Space::Shared), e.scratch, offsetof(Scratch, bases) + 8);
    description = e.table(access);
  } else if (known_) {
    ShapedAccess shaped = passShape();
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      shaped.places[lane] = lane * (transfers ? access.elementBytes : 1);
    shaped.elementStride = stride;
    if (shaped.octetBytes != 8U * access.elementBytes || shape_.offsets[1] != access.elementBytes)
      shaped.octetBytes = 0;
    description = e.table(shaped);
  } else if (const Indexed indexed = lanes(); indexed.index.type.width == 32) {
    Access byIndex = access;
    byIndex.addressing = indexed.isSigned ? Addressing::Signed : Addressing::Unsigned;
    byIndex.scale = static_cast<int64_t>(indexed.scale);
    e.storeField(e.b.binary("add", indexed.base, displacement_), e.scratch, offsetof(Scratch, bases));
    e.storeField(indexed.index, e.scratch, offsetof(Scratch, indices));
    description = e.table(byIndex);
  } else {
    e.storeField(e.b.binary("add", indexed.index, displacement_), e.scratch, offsetof(Scratch, absolute));
    e.storeField(llvm::i64(0), e.scratch, offsetof(Scratch, bases) + 8);
    description = e.table(access);
  }
  e.call(!transfers ? Routine::Atomic : inst.op == Op::Load ? Routine::Load : Routine::Store, description, e.mask);
  Parts results;
  for (size_t i = 0; i < inst.results.size(); ++i)
    results.push_back(e.loadField(element.vector(kWarpSize), e.scratch, i * stride));
  return results;
}

bool AddressedAccess::canGather() const {
  return inst.op == Op::Load && !strong && hostProcessor().levelNumber >= 3 &&
         (access.elementBytes >= 4 || access.count == 1);
}

// The processor's own gathers are no faster than a loop, but they need no call, and so no spills, and little code.
Parts AddressedAccess::gather() const {
  const auto isAligned = [&](uint64_t offset) { return offset % bytes == 0; };
  const bool hasConstantIndices = known_ && isNearby(shape_) && shape_.groups == 1 && access.elementBytes >= 4 &&
                                  std::ranges::all_of(shape_.offsets, isAligned);
  return hasConstantIndices ? gatherByShape() : gatherByIndex();
}

Parts AddressedAccess::gatherByShape() const {
  e.requireAligned(base(0), bytes);
  const uint64_t farthest = std::ranges::max(shape_.wrapDistances());
  const Value noLaneWraps = shape_.wrapFactor == 0 ? Value{} : e.b.compare("uge", room(0), farthest);
  return e.choose(
      noLaneWraps,
      [&] { return gatherWords(pointer(0, 0), llvm::constantVector(kI32, shape_.offsets), 1, element, access.count); },
      [&] { return callRoutine(); });
}

Parts AddressedAccess::gatherByIndex() const {
  Builder& b = e.b;
  const auto onlyActive = [&](const Value& vector) {
    return b.select(e.laneVector(e.mask), vector, llvm::constant(vector.type, 0));
  };
  Indexed indexed = lanes();
  const bool narrow = access.elementBytes < 4;
  const bool fitsInstruction = std::has_single_bit(indexed.scale) && indexed.scale <= 8;
  // A window starts on a page, so there a narrow element's place in its word follows from the index alone.
  if (!inWindow && (narrow || !fitsInstruction)) indexed = {llvm::i64(0), e.vector(address_)};
  if (indexed.scale % bytes != 0) {
    const Value low = b.binary("add", b.binary("mul", b.resize(indexed.index, 32), indexed.scale),
                               b.splat(b.resize(inWindow ? llvm::i64(0) : indexed.base, 32), kWarpSize));
    e.requireAligned(orOfLanes(b, onlyActive(low)), bytes);
  } else {
    e.requireAligned(indexed.base, bytes);
  }
  if (narrow) {
    // The aligned word around an element lies on the same page.
    const Value at = b.binary("add", indexed.index, displacement_);
    const Value start = b.cast("inttoptr", indexed.base, kPointer);
    const Value words = gatherWords(start, b.binary("and", at, ~uint64_t{3}), 1, kI32, 1)[0];
    const Value shift = b.binary("shl", b.binary("and", b.resize(at, 32), 3), 3);
    return {b.resize(b.binary("lshr", words, shift), element.width)};
  }
  if (!indexed.isSigned) {
    // The instruction takes signed indices, so 2^31 moves from each index to the base.
    indexed.index = b.binary("xor", indexed.index, 0x80000000);
    indexed.base = b.binary("add", indexed.base, indexed.scale << 31);
  }
  const Value start = b.offset(b.cast("inttoptr", indexed.base, kPointer), static_cast<uint64_t>(displacement_));
  return gatherWords(start, indexed.index, indexed.scale, element, access.count);
}

Parts AddressedAccess::gatherWords(const Value& start, const Value& indices, uint64_t scale, llvm::Type type,
                                   unsigned count) const {
  Builder& b = e.b;
  const bool wide = hostProcessor().levelNumber >= 4;
  const unsigned step = (wide ? 512 : 256) / std::max(type.width, indices.type.width);
  const auto letter = [](unsigned width) { return width == 64 ? 'q' : 'd'; };
  const std::string name =
      wide ? format("x86.avx512.mask.gather.{}p{}.512", letter(indices.type.width), type.width == 64 ? 'q' : 'i')
           : format("x86.avx2.gather.{}.{}.256", letter(indices.type.width), letter(type.width));
  const Value active = wide ? e.laneVector(e.mask) : b.resize(e.laneVector(e.mask), type.width, true);
  Parts results;
  for (unsigned i = 0; i < count; ++i) {
    const Value from = b.offset(start, i * type.width / 8);
    Parts pieces;
    for (unsigned lane = 0; lane < kWarpSize; lane += step) {
      pieces.push_back(b.intrinsic(type.vector(step), name, {},
                                   {llvm::constant(type.vector(step), 0), from, e.slice(indices, lane, step),
                                    e.slice(active, lane, step), llvm::constant(wide ? kI32 : llvm::kI8, scale)}));
    }
    results.push_back(e.concatenate(pieces));
  }
  return results;
}

}  // namespace rewarp::codegen::cpu
