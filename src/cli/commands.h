#pragma once

#include "cli/command.h"

namespace rewarp::cli {

Command runCommand();

}  // namespace rewarp::cli
