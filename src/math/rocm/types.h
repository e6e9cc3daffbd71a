#pragma once

// Makes the lines of interface.def that describe types into declarations. What a function becomes is up to the
// includer.
#define ROCM_HANDLE(name) using name = struct name##_object*;
#define ROCM_ENUM(name) enum class name : int {};
#define ROCM_VALUE(type, name, value) inline constexpr type name{value};
#define ROCM_STRUCT(name, fields) \
  struct name {                   \
    fields                        \
  };
#define ROCM_FIELD(type, name)
