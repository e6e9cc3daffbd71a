#pragma once

#include <cuda.h>

#include <cstddef>

// A program names its kernels and variables by the addresses of their stand-ins on the host, which it registers at its
// start together with their fat binary. A binary is loaded when one of them is first used.
namespace rewarp::cudart {

enum class Kind { Kernel, Variable, ManagedVariable, Reference };

void registerSymbol(void** binary, Kind kind, const void* standIn, const char* name);

struct Located {
  CUlibrary library;
  const char* name;
};

/// A texture or surface reference. Throws InvalidTexture.
Located locateReference(const void* standIn);
bool isRegistered(const void* standIn);

/// The driver takes a kernel wherever it takes a function. What is not registered must already be one of the two.
CUfunction functionOf(const void* standIn);

/// The reverse. A kernel that is not registered stands for itself, as `function`.
void* standInOf(CUkernel kernel, CUfunction function);

struct Variable {
  CUdeviceptr address;
  size_t bytes;
};

/// In the current context. Throws InvalidSymbol.
Variable variableOf(const void* standIn);

}  // namespace rewarp::cudart
