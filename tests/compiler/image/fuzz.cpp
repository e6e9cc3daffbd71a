#include <cstdint>
#include <string_view>

#include "compiler/image/fat_binary.h"
#include "compiler/image/host_file.h"
#include "compiler/image/load.h"
#include "support/error.h"

/// Any bytes may be refused, but only by an Error.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace rewarp::image;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  try {
    for (const std::string_view fatBinary : fatBinariesIn(bytes)) {
      for (const Entry& entry : entriesOf(fatBinary)) entry.unpack();
    }
  } catch (const rewarp::Error&) {
  }
  try {
    ptxIn(bytes, "input", 86);
  } catch (const rewarp::Error&) {
  }
  return 0;
}
