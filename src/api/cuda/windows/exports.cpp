// What only nvcuda.dll exports.
#include "api/boundary.h"
#include "driver/device/narrow.h"

/// For rewarp-host.exe. Zero before the device is open.
extern "C" __declspec(dllexport) uint64_t rewarpNarrowBase() try {
  return rewarp::device::narrowBase();
} catch (const rewarp::Error&) {
  return 0;
}

// The toolkit for Linux, from which the other exports are generated, does not declare these.
#define GRAPHICS(name) \
  extern "C" __declspec(dllexport) int name() { return rewarp::api::unsupported(#name, "graphics interoperation"); }

GRAPHICS(cuD3D10CtxCreate)
GRAPHICS(cuD3D10CtxCreateOnDevice)
GRAPHICS(cuD3D10CtxCreate_v2)
GRAPHICS(cuD3D10GetDevice)
GRAPHICS(cuD3D10GetDevices)
GRAPHICS(cuD3D10GetDirect3DDevice)
GRAPHICS(cuD3D11CtxCreate)
GRAPHICS(cuD3D11CtxCreateOnDevice)
GRAPHICS(cuD3D11CtxCreate_v2)
GRAPHICS(cuD3D11GetDevice)
GRAPHICS(cuD3D11GetDevices)
GRAPHICS(cuD3D11GetDirect3DDevice)
GRAPHICS(cuD3D9CtxCreate)
GRAPHICS(cuD3D9CtxCreateOnDevice)
GRAPHICS(cuD3D9CtxCreate_v2)
GRAPHICS(cuD3D9GetDevice)
GRAPHICS(cuD3D9GetDevices)
GRAPHICS(cuD3D9GetDirect3DDevice)
GRAPHICS(cuGraphicsD3D10RegisterResource)
GRAPHICS(cuGraphicsD3D11RegisterResource)
GRAPHICS(cuGraphicsD3D9RegisterResource)
GRAPHICS(cuWGLGetDevice)
