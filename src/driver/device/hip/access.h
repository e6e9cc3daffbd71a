#pragma once

#include "driver/device/device.h"
#include "support/library.h"

namespace rewarp::device {

/// HIP lets every GPU of the machine reach managed memory, and Linux moves no memory into a GPU that another may reach.
/// This takes the access away from all but the GPU that `kept` describes. HIP cannot, so it asks the runtime under HIP.
void withdrawOtherGpus(const Library& hip, const Info& kept, Address address, size_t bytes);

}  // namespace rewarp::device
