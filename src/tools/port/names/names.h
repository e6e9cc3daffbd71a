#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/port/sections.h"

/// table.txt has a "[library]" line and then a row for each name: CUDA's, HIP's or "-", and remarks on its calls.
///
///     differs         HIP's function of that name takes other parameters
///     arguments=A-B   HIP's takes from A to B arguments, and some version of CUDA's takes another number
///     castN=TYPE      argument N, from 0, needs a cast; "." stands for a space
///     texture         it takes an array, a texture or a surface
namespace rewarp::port {

struct Cast {
  size_t argument = 0;
  std::string type;
};

struct Name {
  std::string_view library;  ///< Empty for a name that only the support header knows.
  std::string_view hip;      ///< Empty if HIP has none.
  const Provision* provision = nullptr;
  bool differs = false, texture = false;
  size_t fewestArguments = 0, mostArguments = 1000;
  std::vector<Cast> casts;
};

/// Null unless it is a name of CUDA's that needs attention.
const Name* findName(std::string_view name);

struct Header {
  std::string_view library;
  std::string hip;  ///< Empty if HIP has none.
};

/// `name` is what stands between the brackets or the quotes.
std::optional<Header> findHeader(std::string_view name);

}  // namespace rewarp::port
