#include <algorithm>
#include <atomic>
#include <cstring>
#include <set>

#include "api/cuda/library.h"

// Green contexts, and the resources that they are made of. Our processors have no hierarchy, so any number of them
// makes a group, and every processor counts as scheduled together with every other.
namespace rewarp::api {
namespace {

/// What CUDA reports for a device whose CUDA_DEVICE_MAX_CONNECTIONS is not set.
constexpr unsigned kDefaultQueueLimit = 8;

/// Where a resource comes from. It travels in the part of CUdevResource that CUDA keeps for the driver.
struct Provenance {
  int device = 0;
  uint32_t split = 0;  ///< Zero for all the processors of a device or context.
  uint32_t part = 0;   ///< Of that split.
};

Provenance provenanceOf(const CUdevResource& resource) {
  Provenance provenance;
  std::memcpy(static_cast<void*>(&provenance), resource._internal_padding, sizeof provenance);
  return provenance;
}

CUdevResource resourceOf(CUdevResourceType type, const Provenance& provenance) {
  CUdevResource resource{.type = type};
  std::memcpy(resource._internal_padding, &provenance, sizeof provenance);
  return resource;
}

CUdevResource processors(unsigned count, const Provenance& provenance) {
  if (count == 0) return {.type = CU_DEV_RESOURCE_TYPE_INVALID};
  CUdevResource resource = resourceOf(CU_DEV_RESOURCE_TYPE_SM, provenance);
  resource.sm = {.smCount = count, .minSmPartitionSize = 1, .smCoscheduledAlignment = 1};
  return resource;
}

[[noreturn]] void refuseType(const char* expectation) {
  fail(statusOf(CUDA_ERROR_INVALID_RESOURCE_TYPE), "expected {}", expectation);
}

void requireConfiguration(bool condition, const char* expectation) {
  if (!condition) fail(statusOf(CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION), "expected {}", expectation);
}

/// `green` may be null.
CUdevResource resourceOf(CUdevResourceType type, const Device& device, const GreenContext* green) {
  const Provenance provenance{.device = device.ordinal()};
  if (type == CU_DEV_RESOURCE_TYPE_SM) {
    return processors(green != nullptr ? green->processors() : device.info().processors, provenance);
  }
  CUdevResource resource = resourceOf(type, provenance);
  if (type == CU_DEV_RESOURCE_TYPE_WORKQUEUE) return resource;
  if (type != CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG) refuseType("a known type of resource");
  resource.wqConfig = {.device = device.ordinal(), .wqConcurrencyLimit = kDefaultQueueLimit};
  if (green != nullptr) {
    resource.wqConfig.wqConcurrencyLimit = green->queueLimit;
    resource.wqConfig.sharingScope = static_cast<CUdevWorkqueueConfigScope>(green->queueScope);
  }
  return resource;
}

void cuDeviceGetDevResource(Device& device, CUdevResource& out, CUdevResourceType type) {
  out = resourceOf(type, device, nullptr);
}

void cuCtxGetDevResource(CUcontext handle, CUdevResource& out, CUdevResourceType type) {
  out = resourceOf(type, resolve<Context>(handle)->device(), greenContextOf(handle).get());
}

void cuGreenCtxGetDevResource(GreenContext& green, CUdevResource& out, CUdevResourceType type) {
  out = resourceOf(type, green.primary().device(), &green);
}

void cuStreamGetDevResource(Stream& stream, CUdevResource& out, CUdevResourceType type) {
  if (type != CU_DEV_RESOURCE_TYPE_SM) refuseType("processors, the only resource that a stream has");
  out = resourceOf(type, stream.device(), greenContextFor(stream));
}

/// Hands out the processors of a resource, group by group.
class Split {
 public:
  explicit Split(const CUdevResource& input) : left_(input.sm.smCount), next_(provenanceOf(input)) {
    static std::atomic<uint32_t> splits = 0;
    if (input.type != CU_DEV_RESOURCE_TYPE_SM) refuseType("a resource of processors");
    next_ = {.device = next_.device, .split = ++splits};
  }

  unsigned left() const { return left_; }

  CUdevResource take(unsigned count) {
    requireConfiguration(count <= left_, "no more processors than there are");
    left_ -= count;
    ++next_.part;
    return processors(count, next_);
  }

 private:
  unsigned left_;
  Provenance next_;
};

void cuDevSmResourceSplitByCount(CUdevResource* groups, unsigned& count, const CUdevResource& input,
                                 CUdevResource* remainder, unsigned flags, unsigned least) {
  requireFlags(flags,
               CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING | CU_DEV_SM_RESOURCE_SPLIT_MAX_POTENTIAL_CLUSTER_SIZE);
  Split split(input);
  requireConfiguration(provenanceOf(input).split == 0, "the resource of a device or context, not part of a split");
  requireConfiguration(least <= split.left(), "no more processors than there are");
  const unsigned size = std::max(least, 1U), possible = split.left() / size;
  if (groups == nullptr) {
    count = possible;
    return;
  }
  require(count != 0, "room for a group");
  count = std::min(count, possible);
  for (CUdevResource& group : std::span(groups, count)) group = split.take(size);
  storeIfWanted(remainder, split.take(split.left()));
}

void cuDevSmResourceSplit(CUdevResource* groups, unsigned count, const CUdevResource& input, CUdevResource* remainder,
                          unsigned flags, CU_DEV_SM_RESOURCE_GROUP_PARAMS* wishes) {
  requireFlags(flags, 0);
  require(count != 0, "at least one group");
  Split split(input);
  for (CU_DEV_SM_RESOURCE_GROUP_PARAMS& wish : arrayOf(wishes, count)) {
    requireFlags(wish.flags, CU_DEV_SM_RESOURCE_GROUP_BACKFILL | CU_DEV_SM_RESOURCE_GROUP_LOCALITY_DOMAIN_ID |
                                 CU_DEV_SM_RESOURCE_GROUP_LOCALITY_DOMAIN_SUPPLEMENTAL_SMS);
    require((wish.flags & CU_DEV_SM_RESOURCE_GROUP_LOCALITY_DOMAIN_ID) == 0 || wish.localityDomainId == 0 ||
                wish.localityDomainId == CU_DEV_SM_RESOURCE_GROUP_LOCALITY_DOMAIN_ID_ANY,
            "the device's only locality domain, 0");
    const unsigned together = std::max(wish.coscheduledSmCount, 1U);
    const unsigned multiple = (wish.flags & CU_DEV_SM_RESOURCE_GROUP_BACKFILL) != 0 ? 1 : together;
    require(wish.smCount % multiple == 0, "a multiple of the processors that are scheduled together");
    // A count of zero asks for as many as can be had.
    if (wish.smCount == 0) wish.smCount = split.left() / multiple * multiple;
    CUdevResource group = split.take(wish.smCount);
    if (groups == nullptr) continue;
    requireConfiguration(wish.smCount >= together, "enough processors for every group");
    group.sm.smCoscheduledAlignment = together;
    group.sm.flags = wish.flags;
    group.sm.localityDomainId = wish.localityDomainId;
    *groups++ = group;
  }
  storeIfWanted(remainder, split.take(split.left()));
}

/// It lasts as long as the process.
struct Descriptor final : Object {
  static constexpr const char* kNoun = "resource descriptor";

  Device* device = nullptr;
  unsigned processors = 0;  ///< Zero if it names none, and so leaves a context all of them.
  CUdevWorkqueueConfigResource queues{.wqConcurrencyLimit = kDefaultQueueLimit};
};

void cuDevResourceGenerateDesc(CUdevResourceDesc& out, CUdevResource* resources, unsigned count) {
  require(count != 0, "at least one resource");
  const auto descriptor = std::make_shared<Descriptor>();
  std::set<uint32_t> splits, parts;
  for (const CUdevResource& resource : arrayOf(resources, count)) {
    Provenance provenance = provenanceOf(resource);
    if (resource.type == CU_DEV_RESOURCE_TYPE_SM) {
      splits.insert(provenance.split);
      requireConfiguration(splits.size() == 1 && parts.insert(provenance.part).second, "different parts of one split");
      descriptor->processors += resource.sm.smCount;
    } else if (resource.type == CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG) {
      require(resource.wqConfig.sharingScope <= CU_WORKQUEUE_SCOPE_GREEN_CTX_BALANCED, "a known scope of sharing");
      descriptor->queues = resource.wqConfig;
      provenance.device = resource.wqConfig.device;  // The application may fill this one in itself.
    } else if (resource.type != CU_DEV_RESOURCE_TYPE_WORKQUEUE) {
      refuseType("known types of resource");
    }
    Device& device = runtime::deviceAt(provenance.device);
    requireConfiguration(descriptor->device == nullptr || descriptor->device == &device, "resources of one device");
    requireConfiguration(descriptor->processors <= device.info().processors, "no more processors than there are");
    descriptor->device = &device;
  }
  publish(descriptor);
  out = handleOf(*descriptor);
}

void cuGreenCtxCreate(CUgreenCtx& out, CUdevResourceDesc handle, Device& device, unsigned flags) {
  requireFlags(flags, CU_GREEN_CTX_DEFAULT_STREAM);
  const auto descriptor = lookUp<Descriptor>(numberOf(handle), Status::InvalidValue);
  require(descriptor->device == &device, "resources of that device");
  const unsigned count = descriptor->processors != 0 ? descriptor->processors : device.info().processors;
  const auto green = GreenContext::create(device, count, flags == CU_GREEN_CTX_DEFAULT_STREAM);
  green->queueLimit = descriptor->queues.wqConcurrencyLimit;
  green->queueScope = descriptor->queues.sharingScope;
  out = handleOf(*green);
}

void cuGreenCtxDestroy(GreenContext& green) { green.end(); }

void cuCtxFromGreenCtx(CUcontext& out, GreenContext& green) { out = handleOf(green); }

void cuGreenCtxGetId(CUgreenCtx handle, unsigned long long& id) {
  const auto green = greenContextOf(Opaque{numberOf(handle)});
  if (!green) fail(Status::InvalidContext, "expected a green context");
  green->check();
  id = green->id();
}

}  // namespace
}  // namespace rewarp::api

#include "green.exports"
