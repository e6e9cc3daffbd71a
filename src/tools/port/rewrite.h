#pragma once

#include <string>
#include <vector>

#include "tools/port/facts/facts.h"
#include "tools/port/source/draft.h"

namespace rewarp::port {

struct Ported {
  std::string text;
  std::vector<Finding> findings;
  Sections sections = 0;  ///< What it needs in the support header.
  std::vector<Edit> edits;
  std::vector<uint32_t> originalLines;
};

Ported outcomeOf(Draft& draft, Sections sections = 0);

/// The source's path is relative to the folder that will hold the support header.
Ported portSource(const Source& source, const Facts& facts);
/// Ports a text that stands alone.
Ported portText(std::string path, std::string text, const Options& options = {});

}  // namespace rewarp::port
