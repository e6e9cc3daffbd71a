#include "tools/check/oracle/tensor.h"

#include <algorithm>
#include <map>
#include <sstream>

namespace rewarp::oracle {
namespace {

/// In the order of CUtensorMapDataType.
constexpr std::string_view kTypes[] = {"u8",  "u16",  "u32",    "s32",  "u64",     "s64", "f16",      "f32",
                                       "f64", "bf16", "f32ftz", "tf32", "tf32ftz", "u4",  "paddedu4", "paddedu6"};

bool parseField(Tensor& tensor, const std::string& name, std::string value) {
  static const std::map<std::string, std::vector<int64_t> Tensor::*> kLists = {
      {"sizes", &Tensor::sizes}, {"strides", &Tensor::strides}, {"box", &Tensor::box},
      {"steps", &Tensor::steps}, {"lower", &Tensor::lower},     {"upper", &Tensor::upper}};
  static const std::map<std::string, int64_t Tensor::*> kNumbers = {{"pixels", &Tensor::pixels},
                                                                    {"interleave", &Tensor::interleave},
                                                                    {"swizzle", &Tensor::swizzle},
                                                                    {"fill", &Tensor::fill}};
  if (name == "type") {
    tensor.type = std::ranges::find(kTypes, value) - std::begin(kTypes);
    return tensor.type != std::ssize(kTypes);
  }
  std::ranges::replace(value, 'x', ' ');
  std::istringstream stream(value);
  if (kNumbers.contains(name)) return (stream >> tensor.*kNumbers.at(name)) && stream.eof();
  if (!kLists.contains(name)) return false;
  for (int64_t number = 0; stream >> number;) (tensor.*kLists.at(name)).push_back(number);
  return stream.eof();
}

}  // namespace

std::optional<Tensor> parseTensor(const std::string& text) {
  Tensor tensor;
  std::istringstream stream(text);
  for (std::string name, value; std::getline(stream, name, '=') && std::getline(stream, value, ';');) {
    if (!parseField(tensor, name, value)) return std::nullopt;
  }
  return tensor;
}

}  // namespace rewarp::oracle
