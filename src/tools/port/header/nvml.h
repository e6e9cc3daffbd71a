// The questions about a device that programs put to NVML, and that HIP can answer. Its clocks are the highest ones.
// Needs: base
// Replaces: nvml{Return,Device,ClockType}_t NVML_SUCCESS NVML_CLOCK_{GRAPHICS,SM,MEM} NVML_DEVICE_NAME_BUFFER_SIZE
// Replaces: nvml{Init,Init_v2,Shutdown,ErrorString} nvmlDeviceGet{Count,HandleByIndex,HandleByPciBusId}{,_v2}
// Replaces: nvmlDeviceGet{Name,ClockInfo,MaxClockInfo} NVML_ERROR_{INVALID_ARGUMENT,NOT_SUPPORTED}
using rewarp_nvmlReturn_t = hipError_t;
#define REWARP_NVML_SUCCESS hipSuccess
#define REWARP_NVML_ERROR_INVALID_ARGUMENT hipErrorInvalidValue
#define REWARP_NVML_ERROR_NOT_SUPPORTED hipErrorNotSupported
#define REWARP_NVML_DEVICE_NAME_BUFFER_SIZE 64

struct rewarp_nvmlDevice_t {
  int ordinal;
};
enum rewarp_nvmlClockType_t { REWARP_NVML_CLOCK_GRAPHICS, REWARP_NVML_CLOCK_SM, REWARP_NVML_CLOCK_MEM };

inline hipError_t rewarp_nvmlInit() { return hipInit(0); }
inline hipError_t rewarp_nvmlShutdown() { return hipSuccess; }
inline const char* rewarp_nvmlErrorString(hipError_t status) { return hipGetErrorString(status); }

inline hipError_t rewarp_nvmlDeviceGetCount(unsigned* count) {
  return hipGetDeviceCount(reinterpret_cast<int*>(count));
}
inline hipError_t rewarp_nvmlDeviceGetHandleByIndex(unsigned index, rewarp_nvmlDevice_t* device) {
  return hipDeviceGet(&device->ordinal, int(index));
}
inline hipError_t rewarp_nvmlDeviceGetHandleByPciBusId(const char* address, rewarp_nvmlDevice_t* device) {
  return hipDeviceGetByPCIBusId(&device->ordinal, address);
}
inline hipError_t rewarp_nvmlDeviceGetName(rewarp_nvmlDevice_t device, char* name, unsigned bytes) {
  return hipDeviceGetName(name, int(bytes), device.ordinal);
}
inline hipError_t rewarp_nvmlDeviceGetMaxClockInfo(rewarp_nvmlDevice_t device, rewarp_nvmlClockType_t clock,
                                                   unsigned* megahertz) {
  const hipDeviceAttribute_t rate =
      clock == REWARP_NVML_CLOCK_MEM ? hipDeviceAttributeMemoryClockRate : hipDeviceAttributeClockRate;
  int kilohertz = 0;
  const hipError_t status = hipDeviceGetAttribute(&kilohertz, rate, device.ordinal);
  return *megahertz = unsigned(kilohertz) / 1000, status;
}
#define rewarp_nvmlDeviceGetClockInfo rewarp_nvmlDeviceGetMaxClockInfo
#define rewarp_nvmlInit_v2 rewarp_nvmlInit
#define rewarp_nvmlDeviceGetCount_v2 rewarp_nvmlDeviceGetCount
#define rewarp_nvmlDeviceGetHandleByIndex_v2 rewarp_nvmlDeviceGetHandleByIndex
#define rewarp_nvmlDeviceGetHandleByPciBusId_v2 rewarp_nvmlDeviceGetHandleByPciBusId
