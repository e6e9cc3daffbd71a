#include "math/fortran.h"

#include "math/provider.h"
#include "support/error.h"
#include "support/library.h"
#include "support/log.h"

namespace rewarp::math {
namespace {

const Library* library() {
  static const Library* const loaded = []() -> const Library* {
    for (const char* name : {"libopenblas.so.0", "liblapack.so.3"}) {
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
    fail(Status::NotSupported, "this routine needs OpenBLAS (libopenblas.so.0), which is not installed");
  const std::string symbol = format("{}{}_", "sdcz"[static_cast<int>(type)], name);
  function_ = library()->find(symbol.c_str());
  if (function_ == nullptr) fail(Status::NotSupported, "{} lacks {}", library()->path(), symbol);
  servedBy(library()->path());
}

}  // namespace rewarp::math
