// Texture and surface instructions. They become calls into devicelib/texture.cu.

#include <cstddef>

#include "compiler/ptx/devicelib/texture_layout.h"
#include "compiler/ptx/lower/emitter.h"
#include "compiler/ptx/lower/kernel.h"

namespace rewarp::ptx {
namespace {

using Kind = Operand::Kind;

constexpr ir::Attributes kGlobal = {.space = ir::Space::Global};

struct Geometry {
  std::string_view name, shape;
  size_t dimensions;
  bool layered;
};

constexpr Geometry kGeometries[] = {{"1d", "Flat", 1, false},  {"2d", "Flat", 2, false}, {"3d", "Volume", 3, false},
                                    {"a1d", "Flat", 1, true},  {"a2d", "Flat", 2, true}, {"cube", "Cube", 3, false},
                                    {"acube", "Cube", 3, true}};

const Geometry& geometryOf(const Emitter& e) {
  for (const Geometry& geometry : kGeometries) {
    if (e.has(geometry.name)) return geometry;
  }
  e.reject("expected a geometry");
}

Values callForTexel(Emitter& e, std::string_view name, Values arguments) {
  Values channels;
  for (const Value pair : e.callLibrary(name, std::move(arguments), {Type::B64, Type::B64})) {
    for (const Value channel : e.split(pair, Type::B32)) channels.push_back(channel);
  }
  return channels;
}

/// `count` words of a vector or scalar from `first` on, and then zeros to make three.
Values wordsOf(Emitter& e, const Operand& source, size_t first, size_t count, const DataType& type) {
  const std::span<const Operand> elements = source.is(Kind::Vector) ? source.elements : std::span(&source, 1);
  if (elements.size() < first + count) e.reject(format("expected a vector of at least {}", first + count));
  Values words(3, e.word(0));
  for (size_t i = 0; i < count; ++i) words[i] = e.get(elements[first + i], type);
  return words;
}

/// The address that a reference stands for is its handle.
Value handleOf(Emitter& e, const Operand& image) {
  if (!image.is(Kind::Address)) e.reject("expected a texture or surface in brackets");
  return e.get(image.elements[0], typeNamed("u64"));
}

/// [handle, coordinates]
struct Access {
  Access(Emitter& e, const Operand& image, const DataType& type) : geometry(geometryOf(e)), handle(handleOf(e, image)) {
    if (image.elements.size() == 3) e.reject("a separate sampler (texmode_independent) is not supported");
    if (image.elements.size() != 2) e.reject("expected a handle and coordinates");
    place = wordsOf(e, image.elements[1], geometry.layered, geometry.dimensions, type);
    layer = wordsOf(e, image.elements[1], 0, geometry.layered, typeNamed("u32"))[0];
  }

  const Geometry& geometry;
  Value handle, layer;
  Values place;
};

/// What may follow the other operands: a vector of offsets, and then a depth to compare with. The hardware compares
/// only in depth textures, which CUDA cannot make for itself.
Values offsetsOf(Emitter& e, const Access& access, size_t index) {
  const bool given = index < e.operandCount() && e.operand(index).is(Kind::Vector);
  if (e.operandCount() > index + given + 1) e.reject("there are too many operands");
  return given ? wordsOf(e, e.operand(index), 0, access.geometry.dimensions, typeNamed("s32")) : Values(3, e.word(0));
}

Values samplerArguments(const Access& access, const Values& offsets, Value last) {
  const Values& at = access.place;
  return {access.handle, at[0], at[1], at[2], access.layer, offsets[0], offsets[1], offsets[2], last};
}

Value detailOfSlopes(Emitter& e, const Access& access) {
  Values arguments{access.handle};
  for (const size_t index : {2, 3}) {
    const Values slope = wordsOf(e, e.operand(index), 0, access.geometry.dimensions, typeNamed("f32"));
    arguments.insert(arguments.end(), slope.begin(), slope.end());
  }
  const bool onCube = access.geometry.shape == "Cube";
  if (onCube) arguments.insert(arguments.end(), access.place.begin(), access.place.end());
  return e.callLibrary(onCube ? "detailOnCube" : "detailOfSlopes", arguments, {Type::B32})[0];
}

Values fetchByIndex(Emitter& e, const Access& access, const Values& offsets) {
  if (access.geometry.shape == "Cube" || e.has("grad")) e.reject("this form needs .f32 coordinates");
  Values arguments{access.handle};
  for (size_t axis = 0; axis < 3; ++axis) arguments.push_back(e.apply(Op::Add, access.place[axis], offsets[axis]));
  arguments.push_back(access.layer);
  if (e.has("level")) arguments.push_back(e.get(e.operand(2), e.type(1)));
  return callForTexel(e, e.has("level") ? "fetchLevel" : "fetch", arguments);
}

Values sample(Emitter& e, const Access& access, const Values& offsets) {
  std::optional<Value> detail;
  if (e.has("level")) detail = e.callLibrary("detailOfLevel", {e.get(e.operand(2), e.type(1))}, {Type::B32})[0];
  if (e.has("grad")) detail = detailOfSlopes(e, access);
  return callForTexel(e, format("sample{}{}", detail ? "Level" : "", access.geometry.shape),
                      samplerArguments(access, offsets, detail.value_or(e.word(0))));
}

void setTexel(Emitter& e, Values channels) {
  if (e.type().element().is("f16")) {
    for (Value& channel : channels) channel = e.emitAs(Type::B16, Op::FConvert, {channel});
  }
  if (e.type().is("f16x2")) channels = {e.join({channels[0], channels[1]}), e.join({channels[2], channels[3]})};
  const Operand& destination = e.operand(0);
  e.setVector(destination.is(Kind::Pair) ? destination.elements[0] : destination, channels);
  // No array is sparse, so every texel is resident.
  e.outPredicate(e.constant(Type::B1, 1));
}

Value loadField(Emitter& e, Value handle, size_t offset) {
  return e.emitAs(Type::B32, Op::Load, {e.emitWith(Op::Add, handle, offset)}, kGlobal);
}

/// Calls `inside` with the address of the access, unless that is outside the surface. No bytes means one element.
void accessSurface(Emitter& e, const Access& access, uint32_t bytes, const std::function<void(Value)>& inside) {
  const auto boundary = static_cast<Boundary>(e.choice({"trap", "clamp", "zero"}).value_or(0));
  if (bytes > 1) {
    e.when(e.isSet(access.place[0], bytes - 1),
           [&] { e.trap(Status::MisalignedAddress, "a surface access is not aligned to its size"); });
  }
  const Values arguments{access.handle,   access.place[0],
                         access.place[1], access.geometry.layered ? access.layer : access.place[2],
                         e.word(bytes),   e.word(static_cast<uint32_t>(boundary))};
  const Value address = e.callLibrary("surfaceAddress", arguments, {Type::B64})[0];
  if (boundary == Boundary::Trap) {
    e.when(e.emitWith(Op::Equal, address, 0),
           [&] { e.trap(Status::IllegalAddress, "an access is outside its surface"); });
    return inside(address);
  }
  e.when(e.emitWith(Op::NotEqual, address, 0), [&] { inside(address); });
}

uint32_t bytesMoved(const Emitter& e) { return e.type().bytes() * e.vectorLength(); }

}  // namespace

void lowerTexture(Emitter& e) {
  const Access access(e, e.operand(1), e.type(1));
  const Values offsets = offsetsOf(e, access, 2 + (e.has("level") ? 1 : e.has("grad") ? 2 : 0));
  setTexel(e, e.type(1).isFloat() ? sample(e, access, offsets) : fetchByIndex(e, access, offsets));
}

void lowerGather(Emitter& e) {
  const Access access(e, e.operand(1), e.type(1));
  const Value channel = e.word(e.choice({"r", "g", "b", "a"}).value_or(0));
  setTexel(e, callForTexel(e, format("gather{}", access.geometry.shape),
                           samplerArguments(access, offsetsOf(e, access, 2), channel)));
}

void lowerImageQuery(Emitter& e) {
  using Image = ImageDescriptor;
  const Value handle = handleOf(e, e.operand(1));
  if (const auto axis = e.choice({"width", "height", "depth"})) {
    const Value level = e.has("level") ? e.emitWith(Op::MinU, e.in(2), kMaxLevels - 1) : e.word(0);
    const Value start = e.apply(Op::Add, handle, e.resize(e.emitWith(Op::Mul, level, sizeof(ImageLevel)), Type::B64));
    return e.out(loadField(e, start, offsetof(Image, levels) + offsetof(ImageLevel, size) + *axis * 4));
  }
  if (const auto axis = e.choice({"addr_mode_0", "addr_mode_1", "addr_mode_2"})) {
    // PTX counts wrap, mirror, clamp_ogl, clamp_to_edge and clamp_to_border.
    const Value mode = loadField(e, handle, offsetof(Image, modes) + *axis * 4);
    return e.out(e.emit(Op::BytePermute, {e.word(0x04010300), e.word(0), mode}));
  }
  // Every surface is linear in memory.
  if (e.choice({"memory_layout", "num_samples"})) return e.out(e.word(1));
  constexpr size_t kOffsets[] = {offsetof(Image, channelType), offsetof(Image, channelOrder),
                                 offsetof(Image, normalized),  offsetof(Image, filtered),
                                 offsetof(Image, layers),      offsetof(Image, levelCount)};
  const auto field = e.choice(
      {"channel_data_type", "channel_order", "normalized_coords", "filter_mode", "array_size", "num_mipmap_levels"});
  e.out(loadField(e, handle, kOffsets[field.value_or(0)]));
}

void lowerIsImage(Emitter& e) {
  const Value isSurface = loadField(e, e.in(1), offsetof(ImageDescriptor, isSurface));
  e.out(e.emitWith(Op::Equal, isSurface, e.type().is("texref") ? 0 : e.type().is("surfref") ? 1 : 2));
}

void lowerSurfaceLoad(Emitter& e) {
  const Access access(e, e.operand(1), typeNamed("s32"));
  const std::vector<Type> types(e.vectorLength(), e.type().irType());
  e.setVector(e.operand(0), Values(types.size(), e.constant(types[0], 0)));
  accessSurface(e, access, bytesMoved(e),
                [&](Value address) { e.setVector(e.operand(0), e.emitMany(Op::Load, {address}, types, kGlobal)); });
}

void lowerSurfaceStore(Emitter& e) {
  const Access access(e, e.operand(0), typeNamed("s32"));
  Values values = e.getVector(e.operand(1), e.vectorLength(), e.type());
  accessSurface(e, access, e.has("p") ? 0 : bytesMoved(e), [&](Value address) {
    values.insert(values.begin(), address);
    if (e.has("b")) {
      e.emit(Op::Store, values, kGlobal);
      return;
    }
    values.insert(values.begin(), access.handle);
    values.resize(6, e.word(0));
    e.callLibrary("storeFormatted", values, {});
  });
}

void lowerSurfaceReduce(Emitter& e) {
  using enum ir::Combine;
  const Access access(e, e.operand(0), typeNamed("s32"));
  const Value value = e.get(e.operand(1), e.type());
  const size_t operation = e.choice({"add", "min", "max", "and", "or"}).value_or(0);
  const auto reduce = [&](Value address, bool isSigned) {
    const ir::Combine combines[] = {Add, isSigned ? MinS : MinU, isSigned ? MaxS : MaxU, And, Or};
    e.emit(Op::Atomic, {address, value},
           {.imm = static_cast<uint64_t>(combines[operation]),
            .space = ir::Space::Global,
            .order = ir::Order::Relaxed,
            .scope = ir::Scope::Device});
  };
  accessSurface(e, access, e.has("p") ? 0 : e.type().bytes(), [&](Value address) {
    if (e.has("b")) return reduce(address, e.type().isSigned());
    const Value isSigned = e.isSet(loadField(e, access.handle, offsetof(ImageDescriptor, isSigned)), 1);
    e.when(isSigned, [&] { reduce(address, true); });
    e.when(e.invert(isSigned), [&] { reduce(address, false); });
  });
}

}  // namespace rewarp::ptx
