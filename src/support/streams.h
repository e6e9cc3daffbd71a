#pragma once

#include <cstdint>
#include <string_view>

// Files that the host has opened, and that we only borrow.
namespace rewarp {

bool errorsGoToTerminal();

/// To stderr. If that is a closed pipe or a full file, the text is lost and the host gets no signal.
void writeErrors(std::string_view text);

/// Of the file or buffer behind one of the host's descriptors. Zero if it has none.
uint64_t sizeBehind(int descriptor);

}  // namespace rewarp
