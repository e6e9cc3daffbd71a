// Tells the host the warp size and the compute capability that the kernels were ported for.
// Needs: base
// When: .warpSize .major .minor cudaDevAttrWarpSize cudaDevAttrComputeCapability{Major,Minor} cuDeviceComputeCapability
// When: CU_DEVICE_ATTRIBUTE_{WARP_SIZE,COMPUTE_CAPABILITY_MAJOR,COMPUTE_CAPABILITY_MINOR}
// Replaces: cudaGetDeviceProperties cudaDeviceGetAttribute cuDeviceGetAttribute cuDeviceComputeCapability
static inline hipError_t rewarp_cudaGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  const hipError_t status = hipGetDeviceProperties(properties, device);
  if (status != hipSuccess) return status;
  properties->warpSize = 32;
  properties->major = 8;
  properties->minor = 6;
  return status;
}

static inline hipError_t rewarp_cudaDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  const hipError_t status = hipDeviceGetAttribute(value, attribute, device);
  if (status != hipSuccess) return status;
  if (attribute == hipDeviceAttributeWarpSize) *value = 32;
  if (attribute == hipDeviceAttributeComputeCapabilityMajor) *value = 8;
  if (attribute == hipDeviceAttributeComputeCapabilityMinor) *value = 6;
  return status;
}
#define rewarp_cuDeviceGetAttribute rewarp_cudaDeviceGetAttribute

static inline hipError_t rewarp_cuDeviceComputeCapability(int* major, int* minor, hipDevice_t device) {
  const hipError_t status = rewarp_cudaDeviceGetAttribute(major, hipDeviceAttributeComputeCapabilityMajor, device);
  if (status != hipSuccess) return status;
  return rewarp_cudaDeviceGetAttribute(minor, hipDeviceAttributeComputeCapabilityMinor, device);
}
