#pragma once

#include "codegen/cpu/plan.h"

/// Choices that a kernel which never waits leaves open: the order of its warps, and whether to use vectors at all.
namespace rewarp::codegen::cpu {

/// Whether each warp should run in all blocks of a strip before the next warp starts, so that memory is read in rows.
bool prefersRows(const Plan& plan);

/// Whether threads should run one at a time, as each walks through memory of its own for a distance of its own.
bool prefersScalars(const Plan& plan);

}  // namespace rewarp::codegen::cpu
