#pragma once

#include <span>
#include <string_view>

// Generated from NVIDIA's headers by driver_tables.py.
namespace rewarp::api {

/// One signature of a function, which holds from `version` of the toolkit until the next variant's.
struct Variant {
  std::string_view name;
  int version;
  bool perThreadStream;
  void (*address)();
  const char* symbol;
};

struct ErrorName {
  int code;
  const char* name;
  const char* description;
};

/// Sorted by name, then version.
std::span<const Variant> variants();
std::span<const ErrorName> errorNames();

struct VariantChoice {
  const Variant* variant;  ///< Null if there is none for that version.
  bool known;              ///< Whether there is one for any version.
};

/// What cuGetProcAddress gives.
VariantChoice findVariant(std::string_view name, int version, bool perThreadStream);

}  // namespace rewarp::api
