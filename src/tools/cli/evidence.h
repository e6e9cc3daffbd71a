#pragma once

#include <string>

namespace rewarp::cli {

/// Why a trace's raw log does not show that the program did its work on the device. Empty if it does.
std::string doubtThatKernelsRan(const std::string& logPath);

}  // namespace rewarp::cli
