#pragma once

#include <cstdint>
#include <type_traits>

namespace rewarp::api {

/// What a trace needs to know of a parameter's type in order to read its value.
struct Shape {
  enum class Kind : uint8_t { Other, Signed, Unsigned, Real, Pointer, Text };

  Kind kind = Kind::Other;
  uint8_t bytes = 0;
  /// For a pointer through which the function may give a result.
  Kind resultKind = Kind::Other;
  uint8_t resultBytes = 0;
};

template <class T>
constexpr Shape plainShape() {
  using enum Shape::Kind;
  if constexpr (std::is_pointer_v<T>) {
    return {std::is_same_v<T, const char*> ? Text : Pointer, sizeof(T)};
  } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    return {std::is_floating_point_v<T> ? Real : std::is_unsigned_v<T> ? Unsigned : Signed, sizeof(T)};
  } else {
    return {};
  }
}

template <class T>
constexpr Shape shapeOf() {
  using Target = std::remove_pointer_t<T>;
  Shape shape = plainShape<T>();
  if constexpr (std::is_pointer_v<T> && !std::is_const_v<Target>) {
    shape.resultKind = plainShape<Target>().kind;
    shape.resultBytes = plainShape<Target>().bytes;
  }
  return shape;
}

template <class... Parameters>
inline constexpr Shape kShapes[] = {shapeOf<Parameters>()..., Shape()};

}  // namespace rewarp::api
