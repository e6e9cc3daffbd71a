// Gives each of CUDA's names its counterpart, and fits the arguments of calls to HIP's parameters.
#include "tools/port/rules/rules.h"

namespace rewarp::port {
namespace {

/// The support header's launch section has these for kernels.
constexpr std::string_view kCallableOnDevice =
    "cudaGetLastError cudaPeekAtLastError cudaGetErrorString cudaStreamCreateWithFlags cudaStreamDestroy cudaFree "
    "cudaStreamWaitEvent cudaEventCreateWithFlags cudaEventRecord cudaEventDestroy cudaMalloc cudaMemcpyAsync "
    "cudaMemsetAsync";

/// A function's declaration has parameters in its brackets, which are not to be cast or counted.
bool isCall(const Source& source, Index i) {
  if (source[i + 1] != "(") return false;
  const Directive* macro = source.macroAt(i);
  if (macro != nullptr) return i >= macro->body.begin;
  return source.functionAt(i) != nullptr || !(source.isIdentifier(i - 1) || source[i - 1] == "*");
}

bool isMeaningless(const Source& source, Index i) {
  const std::string_view word = source[i];
  const Directive* macro = source.macroAt(i);
  return (word == "__grid_constant__" || word == "CUDART_CB" || word == "CUDA_CB") &&
         (source.tokens[i].directive == kNone || (macro != nullptr && i >= macro->body.begin));
}

/// Overloads matter only to calls that nvcc compiles.
bool usesOverloads(const Job& job, Index i) {
  // The host has a clock() too.
  if (job.source[i] == "clock" && !job.facts.mayRunOnDevice(job.source, i)) return false;
  const bool isCuda = job.isOnlyForNvcc() || job.facts.mayRunOnDevice(job.source, i);
  return isCuda && isCall(job.source, i);
}

void cast(Job& job, Range value, std::string_view type) {
  const bool simple = value.size() == 1 || (value.size() == 2 && job.source[value.begin] == "&");
  job.surround(value, format("({}){}", type, simple ? "" : "("), simple ? "" : ")");
}

void castArguments(Job& job, Index i, const Name& name) {
  const Source& source = job.source;
  const std::vector<Range> arguments = source.arguments(i + 1);
  for (const Cast& wanted : name.casts) {
    if (wanted.argument < arguments.size() && arguments[wanted.argument].size() > 0 &&
        !source.hasDirectiveWithin({i, source.skip(i + 1)}) &&
        !source.mentions({i, arguments[wanted.argument].end}, "__VA_ARGS__")) {
      cast(job, arguments[wanted.argument], wanted.type);
    } else {
      return job.left(i, "arguments",
                      format("argument {} of {} needs a cast to {}", wanted.argument + 1, name.hip, wanted.type));
    }
  }
}

void reportMissing(Job& job, Index i, const Name& name) {
  const Source& source = job.source;
  if (source[i - 1] == "case" && source[i + 1] == ":") {
    job.replace({i - 1, i + 2}, format("/* HIP has no {} */;", source[i]));
    job.changed(i, "name", format("the case for {}, which HIP never gives, was taken out", source[i]));
  } else if (name.differs) {
    job.left(i, "arguments", format("{} takes other parameters than {}", name.hip, source[i]));
  } else if (!source.isTestedForDefinition(i)) {
    job.left(i, "no-counterpart", format("HIP has no counterpart of {}", source[i]));
  }
}

void checkCallOnDevice(Job& job, Index i) {
  const Source& source = job.source;
  const Scope* function = source.functionAt(i);
  if (source[i + 1] != "(" || source[i].ends_with("_t") || !job.facts.mayRunOnDevice(source, i)) return;
  if (isAmong(source[i], kCallableOnDevice)) {
    job.need(sectionNamed("launch"), i);
  } else if (function != nullptr && (job.facts.placeOf(source, *function) & kHost) == 0) {
    job.left(i, "device-launch",
             source[i] == "cudaDeviceSynchronize"
                 ? "a kernel cannot wait for its children; move what follows into a tail launch"
                 : format("a kernel cannot call {}", source[i]));
  }
}

/// Whether the token's conditional opens with nothing but macros such as `#define BOTH __host__ __device__`. nvcc needs
/// those only when it compiles for the device, but clang reads kernels in both of its passes.
bool guardsOnlyQualifiers(const Source& source, Index token) {
  const Index first = source.tokens[token].directive;
  if (first == kNone || source.directives[first].tokens.size() > 4) return false;
  const Directive& test = source.directives[first];
  bool namesHost = false;
  for (Index i = first + 1; i < source.directives.size() && source.directives[i].nextCode == test.nextCode; ++i) {
    const Directive& directive = source.directives[i];
    if (directive.name != "define") return namesHost && directive.offset == test.branchEnd;
    for (Index word = directive.body.begin; word < directive.body.end; ++word) {
      if (!isAmong(source[word], "__host__ __device__ __forceinline__ __inline__ inline static")) return false;
    }
    namesHost |= source.mentions(directive.body, "__host__");
  }
  return false;
}

void portName(Job& job, Index i, const Name& name) {
  const Source& source = job.source;
  if (source[i] == "__CUDA_ARCH__" && source.isTestedForDefinition(i))
    return job.rename(i, guardsOnlyQualifiers(source, i) ? "__HIPCC__" : "__HIP_DEVICE_COMPILE__");
  if (name.provision != nullptr && name.provision->kind == Provision::Keeps) {
    // A name that only CUDA has needs its definition wherever it stands.
    const bool isUsed = !name.library.empty() || usesOverloads(job, i);
    if (job.facts.applies(name.provision) && isUsed) job.need(name.provision->section, i);
    return;
  }
  std::string_view target = targetOf(name, job.facts);
  const Directive* macro = source.macroAt(i);
  if (macro != nullptr && i == macro->tokens.begin && !target.empty() && source.spelling(macro->body) == target) return;
  if (name.library == "runtime" && source[i].starts_with("cuda")) checkCallOnDevice(job, i);

  const size_t count = isCall(source, i) ? source.arguments(i + 1).size() : 0;
  const bool fits = count == 0 || (count >= name.fewestArguments && count <= name.mostArguments);
  if (!fits && target == name.hip && name.provision != nullptr) {
    target = name.provision->name;
  } else if (!fits && target == name.hip) {
    return job.left(i, "arguments", format("{} does not take {} arguments", name.hip, count));
  }
  if (target.empty() && name.provision != nullptr && name.library.empty()) return;
  if (target.empty()) return reportMissing(job, i, name);

  job.rename(i, target);
  if (target != name.hip) return job.need(name.provision->section, i);
  if (name.texture && !job.facts.options.nativeTextures && name.provision == nullptr) {
    job.left(
        i, "textures",
        format("{} needs texture units, which some GPUs lack (gfx942); --native-textures accepts that", source[i]));
  }
  if (isCall(source, i) || (macro != nullptr && i >= macro->body.begin)) castArguments(job, i, name);
}

/// The driver's structures hold device addresses as integers, and HIP's as pointers.
void castAddressMember(Job& job, Index i) {
  const Source& source = job.source;
  const bool ofCopy =
      isAmong(source[i], "srcDevice dstDevice") && (job.facts.has("CUDA_MEMCPY2D") || job.facts.has("CUDA_MEMCPY3D"));
  const bool ofResource =
      source[i] == "devPtr" && isAmong(source[i - 2], "linear pitch2D") && job.facts.has("CUdeviceptr");
  if ((!ofCopy && !ofResource) || source[i + 3] == "hipDeviceptr_t") return;
  Index end = i + 2;
  while (!source.is(end, TokenKind::End) && !isAmong(source[end], "; , ) }")) end = source.skip(end);
  if (end > i + 2) cast(job, {i + 2, end}, "hipDeviceptr_t");
}

/// To clang __shared__ and its like are attributes, and neither alignas nor a standard attribute may follow those.
void moveAttribute(Job& job, Index i) {
  const Source& source = job.source;
  Index first = i;
  while (isAmong(
      source[first - 1],
      "__shared__ __device__ __host__ __global__ __constant__ __managed__ __forceinline__ static extern inline"))
    --first;
  const Index open = source[i] == "alignas" ? i + 1 : i;
  if (source.tokens[open].partner == kNone || !source[i - 1].starts_with("__") || first == i) return;
  const Index end = source.skip(open);
  job.replace({first, end}, format("{} {}", job.render({i, end}), source.spelling({first, i})));
  job.changed(i, "name", format("{} moved to the start of its declaration", source.spelling({i, end})));
}

/// HIP's own surface functions take no boundary mode. Outside the surface they read zero and write nothing.
void dropBoundaryMode(Job& job, Index i) {
  const Source& source = job.source;
  const Name* name = findName(source[i]);
  if (name == nullptr || name->provision == nullptr || job.facts.applies(name->provision)) return;
  const std::vector<Range> arguments = source.arguments(source.afterName(i));
  const std::string_view mode = arguments.size() < 2 ? "" : source.spelling(arguments.back());
  if (isAmong(mode, "cudaBoundaryModeTrap cudaBoundaryModeZero")) {
    job.replace({arguments.back().begin - 1, arguments.back().end}, "");
    job.changed(i, "textures", format("{}, which HIP's {} does not take, was taken out", mode, source[i]));
  } else if (mode == "cudaBoundaryModeClamp") {
    job.left(i, "textures", format("HIP's {} does not clamp; clamp the coordinates yourself", source[i]));
  }
}

}  // namespace

std::string_view targetOf(const Name& name, const Facts& facts) {
  if (facts.applies(name.provision) && name.provision->kind != Provision::Extends) return name.provision->name;
  return name.differs ? "" : name.hip;
}

void portNames(Job& job) {
  const Source& source = job.source;
  for (Index i = 1; i < source.tokens.size(); ++i) {
    if (source[i + 1] == "=" && source.isMember(i)) castAddressMember(job, i);
    if (source[i] == "requestedHandleTypes" && source.isMember(i)) job.rename(i, "requestedHandleType");
    if (!job.isCandidate(i)) continue;
    if (const Name* name = findName(source[i]); name != nullptr && !isMeaningless(source, i)) {
      if (!job.facts.macros.isSpelledOut({&source, i})) portName(job, i, *name);
    } else if (source[i].starts_with("rewarp_") || source[i].starts_with("REWARP_")) {
      job.need(sectionDeclaring(source[i]), i);
    } else if (isMeaningless(source, i)) {
      job.draft.replace(source.tokens[i].offset,
                        source.tokens[i].end() + (source.text[source.tokens[i].end()] == ' ' ? 1 : 0), "");
      job.changed(i, "name", format("{}, which HIP does not need, was taken out", source[i]));
    }
  }
  for (Index i = 1; i < source.tokens.size(); ++i) {
    if (source[i] == "alignas" || (source[i] == "[" && source[i + 1] == "[")) moveAttribute(job, i);
    if (source[i].starts_with("surf") && job.isCandidate(i)) dropBoundaryMode(job, i);
  }
}

}  // namespace rewarp::port
