#include "driver/device/device.h"

#include "support/poll.h"

namespace rewarp::device {

void Queue::await(std::function<bool()> condition) {
  call([condition = std::move(condition)] { pollUntil(condition); });
}

}  // namespace rewarp::device
