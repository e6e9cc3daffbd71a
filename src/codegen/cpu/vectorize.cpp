#include "codegen/cpu/vectorize.h"

#include "support/error.h"

namespace rewarp::codegen::cpu {

Vectorized vectorize(const ir::Function&, ir::Dim3) { fail(Status::NotSupported, "this build has no CPU compiler"); }

}  // namespace rewarp::codegen::cpu
