// Converts a setup.py that uses PyTorch's CUDAExtension. On ROCm that class calls hipcc, with the flags under "nvcc".
#include "support/format.h"
#include "tools/port/project/build_files.h"
#include "tools/port/project/script.h"

namespace rewarp::port {

Ported portSetupPy(std::string_view text, const FlagContext& context) {
  const Script script(text);
  Draft draft(text);
  const auto change = [&](uint32_t begin, std::string_view old, std::string_view hip) {
    draft.replace(begin, begin + old.size(), std::string(hip));
    draft.note(Verdict::Changed, begin, "build", format("{} became {}", old, hip));
  };
  script.portFlags(context, false, draft);
  for (const uint32_t at : script.placesOf("CUDA_HOME")) change(at, "CUDA_HOME", "ROCM_HOME");
  for (const uint32_t at : script.placesOf("version.cuda"))
    draft.note(Verdict::Left, at, "build", "with ROCm, torch.version.cuda is None; see what depends on it");
  for (const Script::Literal& literal : script.literals) {
    const Library* library = findLibrary(literal.value);
    if (library != nullptr && text[literal.opener] == '[' && contains(script.surroundingsOf(literal), "libraries"))
      change(literal.begin + 1, literal.value, library->hip.empty() ? "amdhip64" : library->hip);
    if (literal.value.ends_with("/nvcc")) draft.note(Verdict::Left, literal.begin, "build", "this runs nvcc itself");
  }
  return outcomeOf(draft);
}

}  // namespace rewarp::port
