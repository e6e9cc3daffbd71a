// The driver's request for shared virtual memory, which only a kernel with HMM serves.
#include <linux/kfd_ioctl.h>

#include <cerrno>

#include "tools/sim/kfd/driver.h"
#include "tools/sim/kfd/topology.h"

namespace rewarp::sim {
namespace {

void apply(const kfd_ioctl_svm_attribute& attribute, AddressSpace::Mirror& mirror) {
  const auto gpuBit = [&] { return 1U << (attribute.value - kFirstGpuId); };
  const bool namesCoherence = (attribute.value & KFD_IOCTL_SVM_FLAG_COHERENT) != 0;
  switch (attribute.type) {
    // This is HIP's first request for new managed memory, which must not inherit from what had its address before.
    case KFD_IOCTL_SVM_ATTR_ACCESS: mirror = {.end = mirror.end, .gpus = mirror.gpus | gpuBit()}; break;
    case KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE: mirror.gpus |= gpuBit(), mirror.migrated = false; break;
    case KFD_IOCTL_SVM_ATTR_NO_ACCESS: mirror.gpus &= ~gpuBit(); break;
    case KFD_IOCTL_SVM_ATTR_SET_FLAGS: mirror.fineGrained |= namesCoherence; break;
    case KFD_IOCTL_SVM_ATTR_CLR_FLAGS: mirror.fineGrained &= !namesCoherence; break;
    // Without XNACK, what two GPUs may reach stays with the host: see svm_range_best_prefetch_location in Linux.
    case KFD_IOCTL_SVM_ATTR_PREFETCH_LOC:
      mirror.migrated = attribute.value != KFD_IOCTL_SVM_LOCATION_SYSMEM && mirror.gpus == gpuBit();
      break;
    default: break;  // The others guide page faults, which need XNACK.
  }
}

}  // namespace

int Driver::controlMirroring(unsigned long request, void* arguments) {
  if (request != _IOC_NR(AMDKFD_IOC_SVM)) return ENOTTY;
  if (!platform().hasHmm) return EPERM;
  const auto& range = *static_cast<kfd_ioctl_svm_args*>(arguments);
  if (range.op != KFD_IOCTL_SVM_OP_SET_ATTR) return EINVAL;
  const auto pause = machine_.pause();
  machine_.memory().changeMirrors(range.start_addr, range.size, [&](AddressSpace::Mirror& mirror) {
    for (const auto& attribute : std::span(range.attrs, range.nattr)) apply(attribute, mirror);
  });
  return 0;
}

}  // namespace rewarp::sim
