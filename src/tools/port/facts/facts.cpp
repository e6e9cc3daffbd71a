#include "tools/port/facts/facts.h"

#include <algorithm>

namespace rewarp::port {
namespace {

constexpr std::string_view kMoreWords =
    "nvrtcCreateProgram cuModuleLoad cuModuleLoadData cuModuleLoadDataEx CUDA_MEMCPY2D CUDA_MEMCPY3D CUdeviceptr "
    "#device-memory #host-memory #arrays #hardware-textures #ptx-text cudaGetLastError cudaPeekAtLastError "
    "rand random random_shuffle";

/// The feature that an identifier shows to be in use, or nothing.
std::string_view featureOf(std::string_view word) {
  if (word.starts_with("rewarp_")) return word == "rewarp_launch" ? "#launch" : "";
  // What HIP's own functions made, only its own can sample.
  if (word.starts_with("hip") && (word.starts_with("hipBindTexture") || word.starts_with("hipTexRef") ||
                                  isAmong(word, "hipCreateTextureObject hipCreateSurfaceObject hipTexObjectCreate")))
    return "#hardware-textures";
  if (isAmong(word,
              "__managed__ cudaMallocManaged cudaMallocHost cudaHostAlloc cudaHostRegister cuMemAllocManaged "
              "cuMemAllocHost cuMemHostAlloc cuMemHostRegister universal_vector cudaHostGetDevicePointer"))
    return "#host-memory";
  if (isAmong(word, "cudaMalloc cuMemAlloc hipMalloc")) return "#device-memory";
  if (word == "srcArray" || word == "dstArray") return "#arrays";
  const bool halfType =
      word.ends_with("half") || word.ends_with("half2") || word.ends_with("bfloat16") || word.ends_with("bfloat162");
  if (halfType && word.starts_with("__")) return "#half";
  const Name* name = findName(word);
  if (name == nullptr) return "";
  if (name->provision == nullptr) return name->texture ? "#hardware-textures" : "";
  static const Sections kTextures = sectionNamed("arrays") | sectionNamed("textures");
  const bool anyMemory = contains(word, "Memcpy3D") || word.starts_with("cuMemcpy2D");
  return (name->provision->section & kTextures) != 0 && !anyMemory ? "#arrays" : "";
}

/// The name of the function or the macro that a token is in.
std::string_view holderOf(const Source& source, Index token) {
  const Scope* function = source.functionAt(token);
  return function != nullptr ? function->name : source[source.macroAt(token)->tokens.begin];
}

}  // namespace

bool isLaunch(const Source& source, Index token) {
  return source[token] == "<" && source[token + 1] == "<" && source[token + 2] == "<" &&
         source[token - 1] != "operator";
}

bool isWarpCollective(std::string_view name) { return name.starts_with("__") && name.ends_with("_sync"); }

bool isPtxModule(std::string_view text) {
  return contains(text, ".version") && contains(text, ".target") && contains(text, ".entry");
}

Facts::Facts(std::vector<const Source*> sources, const Options& options, bool hasPtxFiles)
    : options(options), vectors(sources), sources_(std::move(sources)) {
  for (const std::string_view word : split(kMoreWords, ' ')) words_[word];
  for (const std::string_view word : conditionWords()) word[0] == '.' ? memberWords_[word.substr(1)] : words_[word];
  for (const Source* source : sources_) fileNames_.insert(fileNameOf(source->path));
  for (const Source* source : sources_) {
    effects.learn(*source);
    macros.define(*source);
    readWords(*source);
  }
  for (const Source* source : sources_) ownership.learn(*source, libraries_);
  macros.followUses(sources_);
  for (const auto& [site, names] : macros.pasted()) {
    for (const std::string& name : names) readWord(name);
  }
  findQualifierMacros();
  findDeviceMacros();
  findHolders();
  for (const Source* source : sources_) findMathsOnHost(*source);
  // Memory that others have allocated may be the host's too.
  words_["#host-memory"] |= !has("#device-memory");
  words_["#textures"] = has("#arrays") && !has("#hardware-textures") && !options.nativeTextures;
  words_["#ptx"] = (hasPtxFiles || has("#ptx-text")) &&
                   (has("cuModuleLoad") || has("cuModuleLoadData") || has("cuModuleLoadDataEx"));
}

bool Facts::has(std::string_view word) const {
  const auto& words = word[0] == '.' ? memberWords_ : words_;
  const auto found = words.find(word.substr(word[0] == '.' ? 1 : 0));
  return found != words.end() && found->second;
}

bool Facts::applies(const Provision* provision) const {
  if (provision == nullptr) return false;
  const std::vector<std::string>& when = provision->when;
  return when.empty() || std::any_of(when.begin(), when.end(), [&](const std::string& word) { return has(word); });
}

std::optional<Header> Facts::headerAt(const Source& source, Index token) const {
  if (!source.is(token, TokenKind::HeaderName)) return std::nullopt;
  const std::string_view name = source[token].substr(1, source[token].size() - 2);
  const bool mayBeOwn = source[token][0] == '"' || !contains(name, "/");
  // A project's own "cuda_runtime.h" is most likely a wrapper around the real one, which it names in brackets.
  const bool isOwn =
      mayBeOwn && fileNames_.contains(fileNameOf(name)) && (source[token][0] == '"' || !name.starts_with("cuda"));
  return isOwn ? std::nullopt : findHeader(replaceAll(name, "\\", "/"));
}

void Facts::readString(const Source& source, Index token) {
  const std::string_view literal = source[token];
  const std::string_view name = fileNameOf(literal.substr(1, literal.size() - 2));
  if (isAmong(extensionOf(name), ".cu .cuh .h .hpp")) filesInStrings_.insert(name);
  if (contains(literal, ".entry")) words_["#ptx-text"] = true;
}

void Facts::readWords(const Source& source) {
  for (Index i = 1; i < source.tokens.size(); ++i) {
    if (source.is(i, TokenKind::String)) readString(source, i);
    if (const std::optional<Header> header = headerAt(source, i)) {
      libraries_.insert(header->library);
      words_["#half"] |= header->library == "half";
    }
    if (!source.isIdentifier(i) || source.tokens[i].forAmd) continue;
    if (source[i].starts_with("cuda") && contains(source[i], "Symbol")) {
      for (const Range argument : source.arguments(i + 1)) symbols_.insert(source[argument.end - 1]);
    }
    readWord(source[i], source.isMember(i));
  }
}

void Facts::readWord(std::string_view word, bool isMember) {
  auto& words = isMember ? memberWords_ : words_;
  if (const auto found = words.find(word); found != words.end()) found->second = true;
  if (const std::string_view feature = featureOf(word); !feature.empty()) words_[feature] = true;
}

void Facts::findQualifierMacros() {
  qualifiers_ = {{"__host__", kHost}, {"__device__", kDevice}, {"__global__", kKernel | kDevice}};
  for (int round = 0; round < 3; ++round) {
    for (const auto& [name, definitions] : macros.definitions()) {
      for (const auto& [source, macro] : definitions) {
        for (Index i = macro->body.begin; i < macro->body.end && (*source)[i] != "{"; ++i) {
          const auto found = qualifiers_.find((*source)[i]);
          const unsigned place = found == qualifiers_.end() ? 0 : found->second;
          if (place != 0) qualifiers_[name] |= place;
        }
      }
    }
  }
}

unsigned Facts::placeOf(const Source& source, const Scope& function) const {
  unsigned place = 0;
  for (Index i = function.head.begin; i < function.head.end; i = source.skip(i)) {
    if (const auto found = qualifiers_.find(source[i]); found != qualifiers_.end()) place |= found->second;
  }
  return place == 0 ? kHost : place;
}

bool Facts::mayRunOnDevice(const Source& source, Index token) const {
  if (const Scope* function = source.functionAt(token)) return (placeOf(source, *function) & kDevice) != 0;
  const Directive* macro = source.macroAt(token);
  return macro != nullptr && deviceMacros_.contains(source[macro->tokens.begin]);
}

void Facts::findDeviceMacros() {
  std::vector<std::string_view> pending;
  const auto visit = [&](const Source& source, Range range) {
    for (Index i = range.begin; i < range.end; ++i) {
      if (macros.definitions().contains(source[i]) && deviceMacros_.insert(source[i]).second)
        pending.push_back(source[i]);
    }
  };
  for (const Source* source : sources_) {
    for (const Scope& scope : source->scopes) {
      const unsigned place = scope.kind == Scope::Function ? placeOf(*source, scope) : kHost;
      if ((place & kKernel) != 0) kernels_[scope.name] |= source->mentions(scope.head, "template");
      if ((place & kDevice) != 0) visit(*source, {scope.head.end, source->skip(scope.head.end)});
    }
  }
  while (!pending.empty()) {
    const std::string_view name = pending.back();
    pending.pop_back();
    for (const auto& [source, macro] : macros.definitions().at(name)) visit(*source, macro->body);
  }
}

void Facts::findHolders() {
  for (const Source* source : sources_) {
    for (Index i = 1; i < source->tokens.size(); ++i) {
      const std::string_view word = (*source)[i];
      const bool launches =
          isLaunch(*source, i) || word == "cudaMemcpyAsync" || word == "cudaMemsetAsync" || word == "rewarp_launch";
      if ((launches || isWarpCollective(word)) && mayRunOnDevice(*source, i))
        (launches ? launchers_ : exchangers_).insert(holderOf(*source, i));
    }
  }
  words_["#launch"] |= !launchers_.empty();
  addCallers(launchers_);
  addCallers(exchangers_);
}

void Facts::findMathsOnHost(const Source& source) {
  constexpr std::string_view kOverloaded =
      "sqrt cbrt hypot pow exp exp2 expm1 log log2 log10 log1p logb sin cos tan asin acos atan atan2 sinh cosh tanh "
      "asinh acosh atanh erf erfc tgamma lgamma fabs fmin fmax fdim fma fmod remainder floor ceil trunc round rint "
      "nearbyint copysign nextafter frexp ldexp scalbn modf isnan isinf isfinite isnormal signbit fpclassify";
  for (Index i = 1; i < source.tokens.size(); ++i) {
    if (source[i + 1] != "(" || !source.isIdentifier(i) || source.isMember(i) || isQualified(source, i)) continue;
    const Scope* function = source.functionAt(i);
    if (!isAmong(source[i], kOverloaded) || (function != nullptr && (placeOf(source, *function) & kHost) == 0))
      continue;
    mathsIn_.insert(&source);
    mathsInHeader_ |= !isTranslationUnit(source.path);
    return;
  }
}

/// Each round follows calls one step further.
void Facts::addCallers(std::set<std::string_view>& names) const {
  for (size_t known = 0; known < names.size();) {
    known = names.size();
    for (const Source* source : sources_) {
      for (Index i = 1; i < source->tokens.size(); ++i) {
        if (!source->isIdentifier(i) || !names.contains((*source)[i])) continue;
        if (mayRunOnDevice(*source, i)) names.insert(holderOf(*source, i));
      }
    }
  }
}

}  // namespace rewarp::port
