#pragma once

#include "compiler/ptx/program.h"

namespace rewarp::ptx {

/// Rewrites PTX older than version 3 or for sm_1x in today's words, with every line keeping its number.
/// Anything newer is left alone after a look at its first tokens.
void modernize(Source& source);

}  // namespace rewarp::ptx
