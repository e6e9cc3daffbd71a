#include "api/native/forward.h"

#include "api/cuda/tables.h"
#include "driver/device/nvidia/nvidia.h"
#include "support/library.h"
#include "support/log.h"

namespace rewarp::api {

void* realFunction(const char* name) noexcept {
  try {
    static const Library& driver = *new Library(device::findNvidiaDriver());
    return driver.find(name);
  } catch (const std::exception& error) {
    warnOnce(error.what());
    return nullptr;
  }
}

void intercept(const char* name, void** function, int version, cuuint64_t flags) noexcept {
  if (*function == nullptr || version > CUDA_VERSION) return;
  const Variant* variant =
      findVariant(name, version, (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0).variant;
  if (variant != nullptr && realFunction(variant->symbol) != nullptr)
    *function = reinterpret_cast<void*>(variant->address);
}

}  // namespace rewarp::api
