#pragma once

#include <string_view>
#include <vector>

#include "tools/port/rewrite.h"

/// A CMake file as a list of calls.
namespace rewarp::port::cmake {

struct Word {
  uint32_t begin = 0, end = 0;
  std::string_view text;
};

struct Call {
  Word name;
  std::vector<Word> arguments;
  uint32_t end = 0;  ///< Past its ")".
};

std::vector<Call> callsIn(std::string_view text);

/// The text with each call that `ported` changes written twice, for the option USE_HIP to choose between.
Ported forBothVendors(std::string_view text, Draft& ported);

}  // namespace rewarp::port::cmake
