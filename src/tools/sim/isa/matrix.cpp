// D = A * B + C across a wave: WMMA on RDNA 3 and 4, and the single-block forms of MFMA on Instinct.
#include <algorithm>
#include <cmath>
#include <limits>

#include "support/error.h"
#include "tools/sim/isa/families.h"
#include "tools/sim/isa/half.h"

namespace rewarp::sim {
namespace {

enum class Element : uint8_t { F16, Bf16, F32, I4, I8, I32 };

struct Shape {
  std::string_view names;
  unsigned size;  ///< Rows and columns of D.
  unsigned depth;
  Element input;
  Element output;
};

constexpr Shape kShapes[] = {
    {"v_wmma_f32_16x16x16_f16 v_mfma_f32_16x16x16_f16", 16, 16, Element::F16, Element::F32},
    {"v_wmma_f32_16x16x16_bf16 v_mfma_f32_16x16x16_bf16", 16, 16, Element::Bf16, Element::F32},
    {"v_wmma_f16_16x16x16_f16", 16, 16, Element::F16, Element::F16},
    {"v_wmma_bf16_16x16x16_bf16", 16, 16, Element::Bf16, Element::Bf16},
    {"v_wmma_i32_16x16x16_iu8", 16, 16, Element::I8, Element::I32},
    {"v_wmma_i32_16x16x16_iu4", 16, 16, Element::I4, Element::I32},
    {"v_wmma_i32_16x16x32_iu4", 16, 32, Element::I4, Element::I32},
    {"v_mfma_f32_16x16x4_f32", 16, 4, Element::F32, Element::F32},
    {"v_mfma_f32_32x32x2_f32", 32, 2, Element::F32, Element::F32},
    {"v_mfma_f32_32x32x8_f16", 32, 8, Element::F16, Element::F32},
    {"v_mfma_f32_32x32x8_bf16", 32, 8, Element::Bf16, Element::F32},
    {"v_mfma_i32_16x16x32_i8", 16, 32, Element::I8, Element::I32},
    {"v_mfma_i32_32x32x16_i8", 32, 16, Element::I8, Element::I32},
};

unsigned bitsIn(Element element) {
  constexpr unsigned kBits[] = {16, 16, 32, 4, 8, 32};
  return kBits[static_cast<size_t>(element)];
}

/// The element that starts at bit `position` of a lane's registers. A constant stands for every element.
double readElement(Wave& wave, const Operand& matrix, unsigned lane, unsigned position, Element element,
                   bool isSigned) {
  const uint32_t bits =
      matrix.isVector() ? wave.row(matrix.index + position / 32)[lane] >> position % 32 : matrix.constant;
  switch (element) {
    case Element::F16: return floatFromHalf(bits);
    case Element::Bf16: return floatFromBfloat(bits);
    case Element::F32: return std::bit_cast<float>(bits);
    default:
      return static_cast<double>(isSigned ? signExtend(bits, bitsIn(element)) : bitField(bits, 0, bitsIn(element)));
  }
}

struct Multiplication {
  static constexpr unsigned kLargest = 32;
  /// A by rows, or B by columns.
  using Factor = std::array<std::array<double, kLargest>, kLargest>;

  Shape shape;
  Generation generation;
  Operand d, a, b, c;
  bool signedA = true, signedB = true;
  bool saturates = false;
  unsigned outputOffset = 0;

  /// On gfx11 every group of 16 lanes holds the whole factor. Elsewhere each holds a slice of its depth.
  void readFactor(Wave& wave, const Operand& matrix, bool isSigned, Factor& factor) const {
    const bool repeats = generation == Generation::Gfx11;
    const unsigned perLane = repeats ? shape.depth : shape.depth * shape.size / wave.lanes;
    for (unsigned lane = 0; lane < wave.lanes; ++lane) {
      if (repeats && lane >= shape.size) {
        checkRepeats(wave, matrix, lane);
        continue;
      }
      for (unsigned i = 0; i < perLane; ++i) {
        factor[lane % shape.size][lane / shape.size * perLane + i] =
            readElement(wave, matrix, lane, i * bitsIn(shape.input), shape.input, isSigned);
      }
    }
  }

  void checkRepeats(Wave& wave, const Operand& matrix, unsigned lane) const {
    for (unsigned i = 0; i < matrix.count; ++i) {
      const uint32_t* row = wave.row(matrix.index + i);
      if (row[lane] == row[lane % shape.size]) continue;
      fail(Status::IllegalState, "lane {} of v{} must repeat lane {}", lane, matrix.index + i, lane % shape.size);
    }
  }

  /// The row of D that is a lane's element `i`. The column is the lane's number modulo the size.
  unsigned rowOf(unsigned lanes, unsigned lane, unsigned i) const {
    const unsigned group = lane / shape.size, groups = lanes / shape.size;
    if (generation == Generation::Gfx11) return i * groups + group;
    return generation == Generation::Gfx12 ? group * 8 + i : (i / 4 * groups + group) * 4 + i % 4;
  }

  uint32_t encode(double sum) const {
    using Limits = std::numeric_limits<int32_t>;
    switch (shape.output) {
      case Element::F16: return halfFrom(sum);
      case Element::Bf16: return bfloatFrom(sum);
      case Element::F32: return std::bit_cast<uint32_t>(static_cast<float>(sum));
      default: return static_cast<int64_t>(saturates ? std::clamp<double>(sum, Limits::min(), Limits::max()) : sum);
    }
  }

  void operator()(Wave& wave) const {
    if (generation != Generation::Gfx9 && wave.exec() != lowBits(wave.lanes)) {
      fail(Status::IllegalState, "a matrix instruction needs every lane to be active");
    }
    Factor left, right;
    readFactor(wave, a, signedA, left);
    readFactor(wave, b, signedB, right);
    const unsigned width = bitsIn(shape.output), stride = generation == Generation::Gfx11 ? 32 : width;
    const unsigned count = shape.size * shape.size / wave.lanes;
    for (unsigned lane = 0; lane < wave.lanes; ++lane) {
      uint32_t results[kLargest];
      for (unsigned i = 0; i < count; ++i) {
        double sum = readElement(wave, c, lane, i * stride + outputOffset, shape.output, true);
        const auto &row = left[rowOf(wave.lanes, lane, i)], &column = right[lane % shape.size];
        for (unsigned k = 0; k < shape.depth; ++k) sum += row[k] * column[k];
        results[i] = encode(sum);
      }
      for (unsigned i = 0; i < count; ++i) {
        const unsigned position = i * stride + outputOffset;
        uint32_t& word = wave.row(d.index + position / 32)[lane];
        word = (word & ~(lowBits(width) << position % 32)) | results[i] << position % 32;
      }
    }
  }
};

}  // namespace

Action decodeMatrix(Syntax& syntax) {
  static const auto& table = *new NameTable<Shape>{kShapes};
  const Shape* shape = table.find(syntax.mnemonic());
  if (!shape) return {};
  const Generation generation = syntax.gpu().generation;
  if (generation != Generation::Gfx9 && syntax.lanes() == 64) syntax.reject("wave64 form");
  const Type sum = shape->output == Element::F16 ? Type::F16 : shape->output == Element::Bf16 ? Type::Bf16 : Type::B32;
  Multiplication product{*shape, generation, syntax.take(), syntax.take(), syntax.take(), syntax.take(sum)};
  if (shape->output == Element::I32 && generation != Generation::Gfx9) {
    std::vector<int> isSigned = syntax.list("neg_lo");
    isSigned.resize(2);
    product.signedA = isSigned[0];
    product.signedB = isSigned[1];
    product.saturates = syntax.flag("clamp");
  }
  if (bitsIn(shape->output) == 16 && generation == Generation::Gfx11) {
    std::vector<int> halves = syntax.list("op_sel");
    halves.resize(3);
    product.outputOffset = halves[2] * 16;
  }
  return product;
}

}  // namespace rewarp::sim
