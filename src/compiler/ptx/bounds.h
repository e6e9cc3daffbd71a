#pragma once

#include <cstdint>

/// Input beyond these is refused with a message, so that no text can exhaust the stack or the memory.
namespace rewarp::ptx {

inline constexpr unsigned kMaxNesting = 128;                      // scopes, operands, initialisers and expressions
inline constexpr uint64_t kMaxVariableBytes = uint64_t{1} << 40;  // of one declaration
inline constexpr uint64_t kMaxBranchTargets = 4096;               // that ranges such as N<9> add to one list
inline constexpr uint64_t kMaxAlignment = 1 << 20;
inline constexpr uint64_t kMaxParameterBytes = 32764;  // this one and the next are CUDA's own
inline constexpr uint64_t kMaxFrameBytes = 512 << 10;
inline constexpr uint64_t kMaxSharedBytes = 256 << 10;

/// Variables in memory that ranges such as n<3> declare, in one module.
inline constexpr uint32_t kMaxNumberedVariables = 65536;

}  // namespace rewarp::ptx
