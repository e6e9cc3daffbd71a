// Strings are data and stay as they are, but for those that the program compiles or loads as code.
#include "support/error.h"
#include "tools/port/ptx/translate.h"
#include "tools/port/rewrite.h"
#include "tools/port/rules/rules.h"

namespace rewarp::port {
namespace {

void replaceString(Job& job, Range literals, const std::string& code, std::string_view what) {
  if (job.source.tokens[literals.begin].directive != kNone || job.source.hasDirectiveWithin(literals)) {
    return job.left(literals.begin, "code-in-string",
                    format("this {} needs porting, but the preprocessor puts it together", what));
  }
  job.replace(literals, format("R\"hip({})hip\"", code));
  job.changed(literals.begin, "code-in-string", format("the {} in this string became HIP", what));
}

void portPtx(Job& job, Range literals, const std::string& text) {
  try {
    replaceString(job, literals, translateModule(text), "PTX");
  } catch (const Error& error) {
    job.left(literals.begin, "code-in-string", format("this PTX cannot be translated: {}", error.what()));
  }
}

void portCuda(Job& job, Range literals, const std::string& text) {
  // As a header, it gets no #include of the runtime, which hipRTC implies.
  const Ported ported =
      portText("string.cuh", text, {.nativeTextures = !job.facts.has("#textures"), .inlineSupport = true});
  if (ported.text != text) replaceString(job, literals, ported.text, "CUDA");
  for (const Finding& finding : ported.findings) {
    if (finding.verdict != Verdict::Left || finding.rule == "unbalanced") continue;
    job.left(literals.begin, finding.rule, format("in line {} of this string: {}", finding.line, finding.message));
  }
}

}  // namespace

void portCodeInStrings(Job& job) {
  const Source& source = job.source;
  const bool compiles = job.facts.has("nvrtcCreateProgram");
  if (!compiles && !job.facts.has("#ptx")) return;
  for (Index i = 1; i < source.tokens.size(); ++i) {
    if (!source.is(i, TokenKind::String) || source.tokens[i].forAmd) continue;
    Range literals{i, i};
    while (source.is(literals.end, TokenKind::String)) i = literals.end++;
    const std::string text = source.stringValue(literals);
    if (job.facts.has("#ptx") && isPtxModule(text)) {
      portPtx(job, literals, text);
    } else if (job.facts.has("#ptx") && (contains(text, ".entry ") || contains(text, ".target sm_"))) {
      job.left(literals.begin, "code-in-string",
               "PTX that is put together at run time cannot be translated; `rewarp run` can run this program");
    } else if (compiles && (contains(text, "__global__") || contains(text, "__device__")) &&
               !text.starts_with(kTranslatedModuleMark)) {
      portCuda(job, literals, text);
    }
  }
}

}  // namespace rewarp::port
