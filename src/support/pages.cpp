#include "support/pages.h"

#include <utility>

namespace rewarp {

Pages& Pages::operator=(Pages&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  std::swap(guardBytes_, other.guardBytes_);
  return *this;
}

}  // namespace rewarp
