// rocThrust declares functions with two of the names that the next section makes macros of, so it must come first.
// Needs: barriers
#if HIP_VERSION_MAJOR < 7 && defined(__HIPCC__) && __has_include(<thrust/system/hip/memory_resource.h>)
#include <thrust/system/hip/memory_resource.h>
#endif
