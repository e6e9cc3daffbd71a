#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace rewarp::oracle {

/// The arguments of cuTensorMapEncodeTiled or, if there are `pixels`, of cuTensorMapEncodeIm2col. Those that are
/// numbers of CUDA's enumerations are named as in docs/reference/oracle.md.
struct Tensor {
  std::vector<int64_t> sizes, strides, box, steps, lower, upper;
  int64_t type = 0, pixels = 0, interleave = 0, swizzle = 0, fill = 0;
};

/// From "type=u16;sizes=40x9;strides=80;box=16x4". Nothing if it is malformed.
std::optional<Tensor> parseTensor(const std::string& text);

}  // namespace rewarp::oracle
