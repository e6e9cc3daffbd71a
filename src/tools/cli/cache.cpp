#include "compiler/codegen/cache.h"

#include <nlohmann/json.hpp>

#include "support/environment.h"
#include "support/format.h"
#include "tools/cli/commands.h"
#include "tools/cli/launch.h"
#include "tools/cli/output.h"

namespace rewarp::cli {
namespace {

int run(const Arguments& arguments) {
  adopt(settingsFrom(arguments));
  const std::string action = arguments.value("ACTION").value_or("size");
  const codegen::CacheUsage before = codegen::cacheUsage();
  uint64_t keep = action == "clear" ? 0 : before.limit;
  if (const auto text = arguments.value("--to")) {
    const auto size = parseSize(*text);
    if (action != "prune") throw UsageError("--to goes with prune");
    if (!size) throw UsageError(format("--to takes a whole number with an optional K, M or G, not '{}'", *text));
    keep = *size;
  }
  if (action != "size") codegen::trimCache(keep);

  const codegen::CacheUsage usage = codegen::cacheUsage();
  const uint64_t freed = before.bytes - std::min(before.bytes, usage.bytes);
  const bool stuck = action != "size" && usage.bytes > keep;
  std::string text = format("{}: {}, {} of at most {}\n", codegen::cacheFolder(), countText(usage.entries, "kernel"),
                            sizeText(usage.bytes), sizeText(usage.limit));
  if (action != "size")
    text += format("Freed {}.{}\n", sizeText(freed), stuck ? " The rest could not be removed." : "");
  present(arguments, "cache",
          {{"folder", codegen::cacheFolder()},
           {"entries", usage.entries},
           {"bytes", usage.bytes},
           {"limit_bytes", usage.limit},
           {"freed_bytes", freed}},
          text);
  return stuck ? kExitProblem : kExitGood;
}

}  // namespace

Command cacheCommand() {
  return {.name = "cache",
          .summary = "Show the size of the kernel cache, prune it or clear it",
          .examples = {"rewarp cache", "rewarp cache prune --to 500M", "rewarp cache clear"},
          .options = {{.name = "ACTION", .help = "What to do (default size)", .choices = {"size", "prune", "clear"}},
                      {"--to", "SIZE", "What prune leaves, most recently used first (default: the cache's limit)"},
                      settingOption("--cache-dir"),
                      jsonOption()},
          .run = run};
}

}  // namespace rewarp::cli
