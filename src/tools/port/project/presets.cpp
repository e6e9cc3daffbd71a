// Converts the variables of CMake's CUDA language in CMakePresets.json. Those that name GPUs or nvcc may stay, since
// nothing reads them any more.
#include "support/format.h"
#include "tools/port/project/build_files.h"
#include "tools/port/project/script.h"

namespace rewarp::port {

Ported portPresets(std::string_view text, FlagContext context) {
  context.forHipcc = false;
  context.mentionsNvcc = true;
  const Script script(text);
  Draft draft(text);
  for (const Script::Literal& key : script.literals) {
    const uint32_t colon = script.skipBlanks(key.end);
    const bool isStandard = key.value.starts_with("CMAKE_CUDA_STANDARD");
    if (text.substr(colon, 1) != ":" || !(isStandard || key.value.starts_with("CMAKE_CUDA_FLAGS"))) continue;
    const std::string name = replaceAll(key.value, "CUDA", "HIP");
    if (contains(script.surroundingsOf(key), format("\"{}\"", name))) continue;
    const uint32_t end = script.endOfItem(colon);
    const std::string_view value = text.substr(colon, end - colon);
    Draft flags(value);
    portFlags(value, 0, value.size(), context, flags);
    std::string entry = format("\"{}\"{}", name, flags.result());
    if (isStandard && context.needsCpp17) entry = replaceAll(replaceAll(entry, "11", "17"), "14", "17");
    context.dual ? draft.insertAfter(end, ", " + entry) : draft.replace(key.begin, end, entry);
    draft.note(Verdict::Changed, key.begin, "build", format("{} became {}", key.value, name));
    for (const Finding& finding : flags.takeFindings())
      draft.note(finding.verdict, key.begin, finding.rule, finding.message);
  }
  return outcomeOf(draft);
}

}  // namespace rewarp::port
