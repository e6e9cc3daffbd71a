#pragma once

#include <initializer_list>
#include <type_traits>
#include <utility>

#include "support/error.h"

namespace rewarp {

/// The value in the row that names `key`. Unlike an array that an enum indexes, such a table shows what each value is
/// for, and survives a change of the enum's order. A key that has no row is an internal error.
template <class Value = const char*, class Key>
Value lookUp(Key key, std::initializer_list<std::pair<std::type_identity_t<Key>, Value>> rows) {
  for (const auto& [named, value] : rows) {
    if (named == key) return value;
  }
  fail(Status::Internal, "internal error: a table has no row for the key {}", static_cast<long long>(key));
}

}  // namespace rewarp
