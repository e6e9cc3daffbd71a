// Bulk copies, tensor copies, and the stores that report to an mbarrier.
//
// The thread that asks does the whole copy at once and then reports it, so no group ever has anything to wait for.

#include <cstddef>

#include "compiler/ir/passes/expand.h"
#include "compiler/ptx/devicelib/tensor_layout.h"
#include "compiler/ptx/lower/access.h"
#include "compiler/ptx/lower/cluster.h"

namespace rewarp::ptx {
namespace {

using ir::Space;
using Kind = Operand::Kind;

constexpr uint32_t kChunkBytes = 16;
const std::vector<Type> kChunk = {Type::B64, Type::B64};

Pointer advanced(Emitter& e, Pointer pointer, Value bytes) {
  return {pointer.space, e.apply(Op::Add, pointer.address, e.resize(bytes, e.typeOf(pointer.address)))};
}

/// Gives `body` each multiple of `step` below `bytes`.
void forEachOffset(Emitter& e, Value bytes, uint32_t step, const std::function<void(Value)>& body) {
  const ir::Var offset = e.function().addVar(Type::B32);
  e.write(offset, e.word(0));
  e.when(e.emitWith(Op::NotEqual, bytes, 0), [&] {
    ir::emitLoop(e, [&] {
      body(e.read(offset));
      e.write(offset, e.emitWith(Op::Add, e.read(offset), step));
      return e.apply(Op::LessU, e.read(offset), bytes);
    });
  });
}

ir::Attributes copyAccess(const Emitter& e, Space space) {
  if (!e.has("relaxed")) return {.space = space};
  return {.space = space, .order = ir::Order::Relaxed, .scope = scopeOf(e)};
}

void storeMaskedBytes(Emitter& e, Pointer to, const Values& chunk, Value mask) {
  forEachOffset(e, e.word(kChunkBytes), 1, [&](Value byte) {
    e.when(e.isSet(e.apply(Op::ShrU, mask, byte), 1), [&] {
      const Value half = e.select(e.emitWith(Op::LessU, byte, 8), chunk[0], chunk[1]);
      const Value bits = e.apply(Op::ShrU, half, e.resize(e.emitWith(Op::Mul, byte, 8), Type::B64));
      e.emit(Op::Store, {advanced(e, to, byte).address, e.resize(bits, Type::B8)}, copyAccess(e, to.space));
    });
  });
}

void transfer(Emitter& e, Pointer to, Pointer from, Value bytes) {
  if (e.has("reduce")) {
    return forEachOffset(e, bytes, e.type().bytes(), [&](Value offset) {
      const Value element =
          e.emitAs(e.type().irType(), Op::Load, {advanced(e, from, offset).address}, {.space = from.space});
      combineAtomically(e, advanced(e, to, offset), element);
    });
  }
  forEachOffset(e, bytes, kChunkBytes, [&](Value offset) {
    const Values chunk = e.emitMany(Op::Load, {advanced(e, from, offset).address}, kChunk, copyAccess(e, from.space));
    const Pointer place = advanced(e, to, offset);
    if (!e.has("cp_mask")) return void(e.emit(Op::Store, {place.address, chunk[0], chunk[1]}, copyAccess(e, to.space)));
    const Value mask = e.get(e.operand(e.operandCount() - 1), typeNamed("b16"));
    storeMaskedBytes(e, place, chunk, e.resize(mask, Type::B32));
  });
}

bool multicasts(const Emitter& e) { return e.choice({"multicast::cluster", "multicast::cluster::16b"}).has_value(); }

/// `copy` fills the shared memory at the address that it is given, and says how many bytes that counts for. It runs for
/// the first operand or, if the instruction multicasts, for that place in each block of the mask at `maskOperand`.
void deliver(Emitter& e, size_t mbarrierOperand, size_t maskOperand, const std::function<Value(Value)>& copy) {
  e.requireOperands(maskOperand + multicasts(e) + e.has("L2::cache_hint"));
  const Value to = e.pointer(e.operand(0), Space::Shared).address;
  const Value mbarrier = e.pointer(e.operand(mbarrierOperand), Space::Shared).address;
  if (!multicasts(e)) return completeTransaction(e, mbarrier, copy(to));
  const Value mask = e.resize(e.get(e.operand(maskOperand), typeNamed("b16")), Type::B32);
  forEachOffset(e, clusterBlocks(e), 1, [&](Value rank) {
    e.when(e.isSet(e.apply(Op::ShrU, mask, rank), 1),
           [&] { completeTransaction(e, addressInBlock(e, mbarrier, rank), copy(addressInBlock(e, to, rank))); });
  });
}

/// The operand [map, {coordinates}].
class TensorOperand {
 public:
  TensorOperand(Emitter& e, const Operand& operand) : e_(e), rank_(*e.choice({"1d", "2d", "3d", "4d", "5d"}) + 1) {
    if (!operand.is(Kind::Address) || operand.elements.size() != 2) e.reject("expected [tensor map, {coordinates}]");
    map_ = e.toGeneric(e.pointer({.kind = Kind::Address, .elements = {operand.elements[0]}}, Space::Generic));
    const bool byRows = e.has("tile::gather4");
    if (byRows && rank_ != 2) e.reject("gathering rows needs .2d");
    if (mode() != TensorMode::Tile && rank_ < 3) e.reject("im2col needs at least three dimensions");
    coordinates_ = e.getVector(operand.elements[1], byRows ? 5 : rank_, typeNamed("s32"));
    const Value kind = e.emitAs(Type::B32, Op::Load, {e.emitWith(Op::Add, map_, offsetof(TensorMap, kind))});
    e.when(e.emitWith(Op::NotEqual, kind, tensorKind(mode(), rank_)), [&] {
      e.trap(Status::IllegalInstruction,
             format("'{}' was given no tensor map that was encoded for its mode and dimensions", e.form().spelling));
    });
    const Value unitBits = e.emitAs(Type::B16, Op::Load, {e.emitWith(Op::Add, map_, offsetof(TensorMap, unitBits))});
    e.when(e.isSet(e.apply(Op::Mul, coordinates_[0], e.resize(unitBits, Type::B32)), 8 * kChunkBytes - 1), [&] {
      e.trap(Status::IllegalInstruction,
             format("the first coordinate of '{}' is not a multiple of 16 bytes", e.form().spelling));
    });
  }

  TensorMode mode() const {
    if (e_.has("im2col::w")) return TensorMode::Wide;
    return e_.choice({"im2col", "im2col_no_offs"}) ? TensorMode::Columns : TensorMode::Tile;
  }

  /// What a load in an im2col mode adds to the places that it reads: see loadTensor in devicelib/tensor.cu.
  Values offsetsFrom(const Operand& operand) const {
    Values offsets = e_.getVector(operand, mode() == TensorMode::Wide ? 2 : rank_ - 2, typeNamed("u16"));
    for (Value& offset : offsets) offset = e_.resize(offset, Type::B32);
    return offsets;
  }

  /// Gives the bytes that it counts for.
  Value load(Value to, Values offsets) const {
    offsets.resize(3, e_.word(0));
    if (!e_.has("tile::gather4")) return call("loadTensor", to, coordinates_, offsets, {Type::B32})[0];
    const Value pitch = e_.emitAs(Type::B32, Op::Load, {e_.emitWith(Op::Add, map_, offsetof(TensorMap, sharedPitch))});
    const ir::Var rowBytes = e_.function().addVar(Type::B32);
    forEachOffset(e_, e_.word(4), 1, [&](Value index) {
      Value row = coordinates_[1];
      for (size_t i = 1; i < 4; ++i) row = e_.select(e_.emitWith(Op::Equal, index, i), coordinates_[1 + i], row);
      const Value place = e_.apply(Op::Add, to, e_.apply(Op::Mul, index, pitch));
      e_.write(rowBytes, call("loadTensor", place, {coordinates_[0], row}, offsets, {Type::B32})[0]);
    });
    return e_.emitWith(Op::Mul, e_.read(rowBytes), 4);
  }

  void store(Value from) const { call("storeTensor", from, coordinates_, {}, {}); }

  void reduce(Value from) const {
    // In the order of TensorReduction.
    const size_t reduction = *e_.choice({"add", "min", "max", "inc", "dec", "and", "or", "xor"});
    const Value allowed = call("reduceTensor", from, coordinates_, {e_.word(reduction)}, {Type::B32})[0];
    e_.when(e_.emitWith(Op::Equal, allowed, 0), [&] {
      e_.trap(Status::IllegalInstruction, format("'{}' cannot combine the tensor's type", e_.form().spelling));
    });
  }

 private:
  Values call(std::string_view name, Value shared, Values coordinates, const Values& rest,
              const std::vector<Type>& results) const {
    Values arguments = {map_, e_.word(static_cast<uint32_t>(mode())), e_.word(rank_), shared};
    coordinates.resize(kMaxTensorRank, e_.word(0));
    arguments.insert(arguments.end(), coordinates.begin(), coordinates.end());
    arguments.insert(arguments.end(), rest.begin(), rest.end());
    return e_.callLibrary(name, std::move(arguments), results);
  }

  Emitter& e_;
  const uint32_t rank_;
  Value map_ = ir::kNone;
  Values coordinates_;
};

}  // namespace

// The bytes that .ignore_oob excuses share their 16 with a byte that is there, so reading them is safe.
void lowerBulkCopyToShared(Emitter& e) {
  const Pointer from = e.pointer(e.operand(1), e.has("global") ? Space::Global : Space::Shared);
  const Value bytes = e.in(2);
  const size_t mbarrier = e.has("ignore_oob") ? 5 : 3;
  deliver(e, mbarrier, mbarrier + 1, [&](Value to) {
    transfer(e, {Space::Shared, to}, from, bytes);
    return bytes;
  });
}

void lowerBulkCopyToGlobal(Emitter& e) {
  e.requireOperands(3 + e.has("L2::cache_hint") + e.has("cp_mask"));
  transfer(e, e.pointer(e.operand(0), Space::Global), e.pointer(e.operand(1), Space::Shared), e.in(2));
}

void lowerBulkClear(Emitter& e) {
  if (e.immediate(2) != 0) e.reject("the value must be 0");
  const Pointer to{Space::Shared, e.sharedAddress(0)};
  forEachOffset(e, e.in(1), 8, [&](Value offset) {
    e.emit(Op::Store, {advanced(e, to, offset).address, e.constant(Type::B64, 0)}, {.space = Space::Shared});
  });
}

void lowerTensorLoad(Emitter& e) {
  const TensorOperand tensor(e, e.operand(1));
  const bool hasOffsets = tensor.mode() != TensorMode::Tile;
  const Values offsets = hasOffsets ? tensor.offsetsFrom(e.operand(3)) : Values{};
  deliver(e, 2, 3 + hasOffsets, [&](Value to) { return tensor.load(to, offsets); });
}

void lowerTensorStore(Emitter& e) {
  const TensorOperand tensor(e, e.operand(0));
  const Value from = e.pointer(e.operand(1), Space::Shared).address;
  e.has("reduce") ? tensor.reduce(from) : tensor.store(from);
}

// The whole warp runs it, and may all write the same bytes.
void lowerTensorMapCopy(Emitter& e) {
  if (e.immediate(2) != kTensorMapBytes) e.reject(format("the size must be {}", kTensorMapBytes));
  e.emit(Op::WarpSync, {e.word(ir::kFullMask)});
  transfer(e, e.pointer(e.operand(0), Space::Global), e.pointer(e.operand(1), Space::Shared), e.word(kTensorMapBytes));
  lowerFence(e);
}

void lowerReportedStore(Emitter& e) {
  const Pointer to{Space::Shared, e.sharedAddress(0)};
  Values values = e.getVector(e.operand(1), valueCount(e), e.type());
  if (e.is("red")) {
    combineAtomically(e, to, values[0]);
  } else {
    values.insert(values.begin(), to.address);
    e.emit(Op::Store, std::move(values), {.space = Space::Shared});
  }
  completeTransaction(e, e.sharedAddress(2), e.word(uint64_t{e.type().bytes()} * e.vectorLength()));
}

// A request to take over a cluster that has not started may always fail, and here it does. The answer is zeros.
void lowerCancelRequest(Emitter& e) {
  const Value zero = e.constant(Type::B64, 0);
  e.emit(Op::Store, {e.sharedAddress(0), zero, zero}, {.space = Space::Shared});
  completeTransaction(e, e.sharedAddress(1), e.word(e.type().bytes()));
}

void lowerCancelQuery(Emitter& e) {
  e.getVector(e.operand(1), 2, e.type(1));
  e.setVector(e.operand(0), Values(e.vectorLength(), e.constant(e.type().irType(), 0)));
}

}  // namespace rewarp::ptx
