#include "math/fortran.h"

#include "math/provider.h"
#include "support/error.h"
#include "support/home.h"
#include "support/library.h"
#include "support/log.h"

namespace rewarp::math {
namespace {

const Library* library() {
  static const Library* const loaded = []() -> const Library* {
    for (const std::string& name : openBlasCandidates()) {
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
    fail(Status::NotSupported, "this routine needs OpenBLAS ({}), which is not installed", openBlasCandidates()[0]);
  // Packages carry SciPy's build, in which every name has a prefix.
  const char* prefix = library()->path().find("scipy_openblas.") != std::string::npos ? "scipy_" : "";
  const std::string symbol = format("{}{}{}_", prefix, "sdcz"[static_cast<int>(type)], name);
  function_ = library()->find(symbol.c_str());
  if (function_ == nullptr) fail(Status::NotSupported, "{} lacks {}", library()->path(), symbol);
  servedBy(library()->path());
}

}  // namespace rewarp::math
