#include "device/device.h"

namespace rewarp::device {

std::vector<std::unique_ptr<Device>> openDevices(const std::string& selection) {
  fail(Status::NoDevice, "this build has no device for '{}'", selection);
}

}  // namespace rewarp::device
