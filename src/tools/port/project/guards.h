#pragma once

#include <string_view>
#include <vector>

#include "tools/port/rewrite.h"

/// In a tree for both vendors, lines that differ stand twice, in the two branches of a conditional.
namespace rewarp::port {

/// The lines of such a conditional in some language, each without its line end.
struct Guard {
  std::string_view forHip, forCuda, end;
};

/// Makes the edits only in a guarded copy of the lines that they touch. `cuts` are the offsets, in order, of the lines
/// before which a guard may stand. Lines that an earlier run guarded stay as they are.
/// `alongside` are made in those copies too, but are no reason for one.
void guardEdits(std::string_view text, const std::vector<Edit>& edits, const std::vector<Edit>& alongside,
                const std::vector<uint32_t>& cuts, const Guard& guard, Draft& draft);

/// The offset of each line that does not continue the one before with a backslash.
std::vector<uint32_t> logicalLinesOf(std::string_view text);

}  // namespace rewarp::port
