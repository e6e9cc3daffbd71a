#pragma once

#include "compiler/ptx/lower/emitter.h"

/// What mma, wmma and ldmatrix share. A warp holds a matrix as eight groups of four lanes: a group has one row of each
/// eight, and its members have neighbouring columns (PTX ISA, "Matrix Fragments").
namespace rewarp::ptx {

struct Shape {
  unsigned m = 0, n = 0, k = 0;
};

/// The instruction's .mMnNkK.
Shape shapeOf(const Emitter& e);

struct ProductTypes {
  DataType d, a, b, c;
};

inline Value groupOf(Emitter& e) { return e.emitWith(Op::ShrU, e.lane(), 2); }
inline Value memberOf(Emitter& e) { return e.emitWith(Op::And, e.lane(), 3); }
/// `value * factor + addend`
Value scaled(Emitter& e, Value value, uint64_t factor, uint64_t addend);
Value fromLane(Emitter& e, Value value, Value lane);

/// The type of the registers that hold elements of `element`.
DataType registerType(const DataType& element);
/// How many registers a lane needs for its share of so many elements.
unsigned registerCount(unsigned elements, const DataType& element);

/// D = A * B + C for 8 or 16 rows, 8 columns and any depth, with the registers in the order that mma has them.
Values multiplyTile(Emitter& e, const ProductTypes& types, const Values& a, const Values& b, const Values& c);

}  // namespace rewarp::ptx
