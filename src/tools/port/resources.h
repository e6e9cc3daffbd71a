#pragma once

#include <string_view>

namespace rewarp::port {

/// The text of a file in header/ or names/, by its name without the folder.
std::string_view resource(std::string_view name);

}  // namespace rewarp::port
