#pragma once

#include "support/error.h"

namespace rewarp {

/// A failure that many calls report, and whose message the user has already been shown.
class ToldError : public Error {
 public:
  using Error::Error;
};

}  // namespace rewarp
