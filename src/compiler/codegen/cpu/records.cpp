#include "compiler/codegen/cpu/records.h"

namespace rewarp::codegen::cpu {
namespace {

using llvm::Builder, llvm::Value;

/// Does the same in both halves of two vectors of eight. Picks from 4 on are of `second`.
Value mix(Builder& b, const Value& first, const Value& second, std::array<int, 4> picks) {
  std::vector<int> lanes;
  for (const int half : {0, 4}) {
    for (const int pick : picks) lanes.push_back(half + pick % 4 + pick / 4 * 8);
  }
  return b.shuffle(first, second, lanes);
}

Parts transposeFour(Builder& b, const Parts& rows) {
  Parts columns;
  for (const int low : {0, 2}) {
    const std::array picks{low, low + 4, low + 1, low + 5};
    const Value upper = mix(b, rows[0], rows[1], picks), lower = mix(b, rows[2], rows[3], picks);
    columns.push_back(mix(b, upper, lower, {0, 1, 4, 5}));
    columns.push_back(mix(b, upper, lower, {2, 3, 6, 7}));
  }
  return columns;
}

}  // namespace

bool hasDenseQuads(const ir::Shape& shape, uint64_t bytes) {
  bool dense = bytes == 4 || bytes == 8;
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    dense &= shape.offsets[lane] - shape.offsets[lane & ~3U] == lane % 4 * bytes;
  return dense;
}

Parts fieldsFromPieces(Emitter& e, const Parts& pieces, unsigned fields) {
  std::vector<Parts> octets(fields);
  for (size_t first = 0; first < pieces.size(); first += 2 * fields) {
    Parts rows;
    for (unsigned i = 0; i < fields; ++i) {
      Value row = e.concatenate({pieces[first + i], pieces[first + fields + i]});
      // Hidden, or LLVM merges the loads and then needs slow moves between a register's halves.
      rows.push_back(e.b.assembly(row.type, "", "=x,0", {row}, false, "willreturn memory(none)"));
    }
    const Parts columns =
        fields == 4 ? transposeFour(e.b, rows)
                    : Parts{mix(e.b, rows[0], rows[1], {0, 2, 4, 6}), mix(e.b, rows[0], rows[1], {1, 3, 5, 7})};
    for (unsigned i = 0; i < fields; ++i) octets[i].push_back(columns[i]);
  }
  Parts vectors;
  for (const Parts& field : octets) vectors.push_back(e.concatenate(field));
  return vectors;
}

Parts piecesFromFields(Emitter& e, const Parts& fields) {
  Parts pieces;
  for (unsigned lane = 0; lane < fields[0].type.lanes; lane += 8) {
    Parts columns;
    for (const Value& field : fields) columns.push_back(e.slice(field, lane, 8));
    const Parts rows = fields.size() == 4 ? transposeFour(e.b, columns)
                                          : Parts{mix(e.b, columns[0], columns[1], {0, 4, 1, 5}),
                                                  mix(e.b, columns[0], columns[1], {2, 6, 3, 7})};
    for (const unsigned half : {0, 4}) {
      for (const Value& row : rows) pieces.push_back(e.slice(row, half, 4));
    }
  }
  return pieces;
}

}  // namespace rewarp::codegen::cpu
