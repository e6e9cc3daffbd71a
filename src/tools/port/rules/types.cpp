// HIP has types with the names of CUDA's vectors and halves, which do not always behave like them.
#include <map>

#include "tools/port/rules/rules.h"

namespace rewarp::port {
namespace {

constexpr std::string_view kHalfTypes =
    "half half2 __half __half2 nv_bfloat16 nv_bfloat162 __nv_bfloat16 __nv_bfloat162";

/// `float4 v{x}` is x, 0, 0, 0 for a structure. HIP's class makes it x, x, x, x, and takes neither `= {x}` nor `{x,
/// y}`.
void completeInitializer(Job& job, Index type, int elements, Index open) {
  const Source& source = job.source;
  const Index close = source.tokens[open].partner;
  if (close == kNone || close == open + 1 || source.hasDirectiveWithin({open, close})) return;
  const Range inside{open + 1, source[close - 1] == "," ? close - 1 : close};
  const auto given = static_cast<int>(source.splitAtCommas(inside).size());
  if (given >= elements || inside.size() == 0 || source.mentions(inside, "... __VA_ARGS__ rewarp_braced ;")) return;
  const bool mayBeVector = given == 1 && !(inside.size() == 1 && source.is(inside.begin, TokenKind::Number));
  if (mayBeVector) {
    job.surround(inside, format("rewarp_braced<{}>(", source[type]), ")");
    job.need(sectionNamed("vectors"), open);
  } else {
    std::string zeros;
    for (int i = given; i < elements; ++i) zeros += ", 0";
    job.surround(inside, "", zeros);
  }
  job.changed(open, "vector", format("the elements that this {} leaves out stay zero", source[type]));
}

/// Follows `TYPE{...}`, and each declarator of `TYPE a{...}, b = {...}`.
void completeInitializers(Job& job, Index type, int elements) {
  const Source& source = job.source;
  if (source[type + 1] == "{") {
    // After an arrow it is a function's type, and the braces are its body.
    if (!isAmong(source[type - 1], "-> : public")) completeInitializer(job, type, elements, type + 1);
    return;
  }
  const bool isParameter = source[source.tokens[type].parent] == "(";
  for (Index at = type + 1; source.isIdentifier(at); ++at) {
    const Index open = source[at + 1] == "=" ? at + 2 : at + 1;
    if (source[open] == "{") completeInitializer(job, type, elements, open);
    at = source[open] == "{" ? source.skip(open) : at + 1;
    if (source[at] != "," || isParameter) return;
  }
}

bool startsBinding(const Source& source, Index i) {
  return source[i] == "auto" && source[isAmong(source[i + 1], "& &&") ? i + 2 : i + 1] == "[";
}

void portVectors(Job& job) {
  const Source& source = job.source;
  std::map<std::string_view, int> aliases;
  bool usesVectors = false;
  for (Index i = 1; i < source.tokens.size(); ++i) {
    if (!source.isIdentifier(i) || source.tokens[i].forAmd || source.isMember(i)) continue;
    const auto alias = aliases.find(source[i]);
    const int elements = alias != aliases.end() ? alias->second : elementsOf(source[i]);
    if (elements == 0) continue;
    // A program that has its own type of such a name has its own rules for it.
    if (isAmong(source[i - 1], "struct class union")) return;
    usesVectors = true;
    if (source[i - 1] == "typedef" && source[i + 2] == ";") aliases[source[i + 1]] = elements;
    if (source[i - 3] == "using" && source[i + 1] == ";") aliases[source[i - 2]] = elements;
    completeInitializers(job, i, elements);
  }
  for (Index i = 1; usesVectors && i < source.tokens.size(); ++i) {
    if (startsBinding(source, i)) job.need(sectionNamed("vectors"), i);
  }
}

/// The operators have no name to look for, so a file gets their overloads with any mention of the types, or of a
/// function that makes one.
void needHalfArithmetic(Job& job) {
  const Source& source = job.source;
  for (Index i = 1; i < source.tokens.size(); ++i) {
    const std::string_view word = source[i];
    const bool converts = word.starts_with("__") && (contains(word, "half") || contains(word, "bfloat16"));
    if ((converts || word == "__hadd" || isAmong(word, kHalfTypes)) && job.isCandidate(i))
      job.need(sectionNamed("narrow"), i);
  }
}

}  // namespace

int elementsOf(std::string_view type) {
  const bool isVector = type.size() > 3 && type.back() >= '1' && type.back() <= '4' &&
                        isAmong(type.substr(0, type.size() - 1),
                                "char uchar short ushort int uint long ulong longlong ulonglong float double");
  return isVector ? type.back() - '0' : 0;
}

void portNumberTypes(Job& job) {
  const std::string extension = extensionOf(job.source.path);
  if (extension == ".c") return;
  if (job.isCudaFile() || extension == ".cuh" || job.facts.includes("runtime")) portVectors(job);
  if (job.facts.includes("half") || (job.facts.has("#half") && job.facts.includes("cublas"))) needHalfArithmetic(job);
}

}  // namespace rewarp::port
