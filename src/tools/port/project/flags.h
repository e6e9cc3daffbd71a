#pragma once

#include <cstdint>
#include <string_view>

#include "tools/port/source/draft.h"

namespace rewarp::port {

/// nvcc accepts what these warnings are about, and clang takes the first two for errors.
constexpr std::string_view kAsLenientAsNvcc = "-Wno-c++11-narrowing -Wno-register -Wno-unused-result -Wno-unused-value";

struct FlagContext {
  bool forHipcc = true;        ///< As opposed to clang itself, which CMake calls.
  bool needsCpp17 = false;     ///< The project has a support header.
  bool needsHiprtc = false;    ///< It loads translated PTX.
  bool hasCudaInC = false;     ///< One of its C files uses CUDA.
  bool mentionsNvcc = false;   ///< The line or the command is known to be about nvcc.
  bool variableIsGpu = false;  ///< A variable in an architecture flag names AMD's GPUs by now.
  bool dual = false;           ///< The file is to build for both vendors.
};

/// Converts nvcc's flags and CUDA's libraries in a part of a build file's text.
void portFlags(std::string_view text, uint32_t begin, uint32_t end, const FlagContext& context, Draft& draft);

struct Library {
  std::string_view cuda;     ///< As in -lNAME and CUDA::NAME.
  std::string_view hip;      ///< Empty if none is needed.
  std::string_view package;  ///< CMake's.
  std::string_view target;
};

const Library* findLibrary(std::string_view name);

}  // namespace rewarp::port
