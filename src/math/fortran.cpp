#include "math/fortran.h"

#include <vector>

#include "math/provider.h"
#include "support/error.h"
#include "support/file.h"
#include "support/library.h"
#include "support/log.h"
#include "support/platform.h"

namespace rewarp::math {
namespace {

// On Windows Rewarp brings SciPy's build, in which every name has a prefix.
constexpr const char* kPrefix = kOnWindows ? "scipy_" : "";

std::vector<std::string> candidates() {
  if (!kOnWindows) return {"libopenblas.so.0", "liblapack.so.3"};
  const std::string own = ownBinaryPath();
  return {folderOf(own) + "/openblas/libscipy_openblas.dll"};
}

const Library* library() {
  static const Library* const loaded = []() -> const Library* {
    for (const std::string& name : candidates()) {
      try {
        return new Library(name);
      } catch (const Error& error) {
        debug(error.what());
      }
    }
    return nullptr;
  }();
  return loaded;
}

}  // namespace

bool hasFortran() { return library() != nullptr; }

Fortran::Fortran(Type type, const char* name) {
  if (type > Type::C64) fail(Status::NotSupported, "only single and double precision are supported");
  if (!hasFortran())
    fail(Status::NotSupported, "this routine needs OpenBLAS ({}), which is not installed", candidates()[0]);
  const std::string symbol = format("{}{}{}_", kPrefix, "sdcz"[static_cast<int>(type)], name);
  function_ = library()->find(symbol.c_str());
  if (function_ == nullptr) fail(Status::NotSupported, "{} lacks {}", library()->path(), symbol);
  servedBy(library()->path());
}

}  // namespace rewarp::math
