// nvJitLink. We gather the PTX ourselves. Only NVIDIA's library can read LTO-IR, so that is left to it to turn into
// PTX.

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>

#include "compiler/image/load.h"
#include "driver/runtime/identity.h"
#include "loader/rtc/call.h"
#include "support/error.h"
#include "support/file.h"

namespace rewarp::rtc {
namespace {

/// nvJitLink's numbers.
constexpr int kInvalidInput = 3, kPtxCompileFailed = 4, kNullInput = 10;
enum class Input : uint32_t { Cubin = 1, Ptx = 2, LtoIr = 3, Any = 10 };

struct Link {
  bool has(std::string_view option) const { return std::ranges::find(options, option) != options.end(); }

  std::vector<std::string> options;
  bool hasLtoIr = false;
  std::vector<ptx::Source> sources;
  std::string cubin, errors;
};

std::mutex mutex;
auto& links = *new std::map<void*, std::shared_ptr<Link>>;

/// Runs `body` on the link that the first argument names, and logs what it throws.
template <class Body>
int withLink(const RewarpCall& call, int failure, const Body& body) {
  return guarded(kRewarpLinkFailed, [&] {
    std::unique_lock lock(mutex);
    const auto found = links.find(call.arguments[0]);
    if (found == links.end()) return kNullInput;
    const std::shared_ptr<Link> link = found->second;
    lock.unlock();
    try {
      return body(*link);
    } catch (const Error& error) {
      link->errors += format("error: {}\n", error.what());
      return failure;
    }
  });
}

int create(const RewarpCall& call) {
  auto* handle = argument<void**>(call, 0);
  const auto* given = argument<const char**>(call, 2);
  std::vector<const char*> options(given, given + (given != nullptr ? argument<uint32_t>(call, 1) : 0));
  const auto link = std::make_shared<Link>();
  std::ranges::copy_if(options, std::back_inserter(link->options), [](const char* text) { return text != nullptr; });
  if (link->has("-lto") && !link->has("-ptx")) options.push_back("-ptx");
  if (handle != nullptr) *handle = nullptr;
  const int code = callReal(call, "nvJitLinkCreate", handle, static_cast<uint32_t>(options.size()), options.data());
  // A link that failed to start still has a log.
  const std::lock_guard lock(mutex);
  if (handle != nullptr && *handle != nullptr) links[*handle] = link;
  return code;
}

int add(const RewarpCall& call, Link& link, std::string_view bytes, const char* name) {
  const auto type = argument<Input>(call, 1);
  const bool isPtx = type == Input::Ptx || type == Input::Cubin ||
                     (type == Input::Any && bytes.substr(0, bytes.find('\0')).find(".version") != std::string::npos);
  if (type == Input::LtoIr || (link.has("-lto") && !isPtx)) {
    link.hasLtoIr = true;
    return callReal(call, "nvJitLinkAddData", call.arguments[0], type, bytes.data(), bytes.size(), name);
  }
  for (ptx::Source& source : image::ptxIn(bytes, name, runtime::configuredCapability())) {
    link.sources.push_back(std::move(source));
  }
  return 0;
}

/// What NVIDIA's linker makes of `sources`, in a link of its own. Empty if it refuses them, as when they call a
/// function for which it would need machine code that we did not keep.
std::string machineCodeOf(const RewarpCall& call, const Link& link, const std::vector<ptx::Source>& sources) {
  std::vector<const char*> options;
  for (const std::string& option : link.options) {
    if (option != "-lto") options.push_back(option.c_str());
  }
  void* handle = nullptr;
  int code = callReal(call, "nvJitLinkCreate", &handle, static_cast<uint32_t>(options.size()), options.data());
  for (const auto& [name, text] : sources) {
    if (code != 0) break;
    code = callReal(call, "nvJitLinkAddData", handle, Input::Ptx, text.c_str(), text.size() + 1, name.c_str());
  }
  std::string cubin;
  if (code == 0) code = callReal(call, "nvJitLinkComplete", handle);
  if (code == 0) code = readReal(call, handle, "nvJitLinkGetLinkedCubin", cubin);
  if (handle != nullptr) callReal(call, "nvJitLinkDestroy", &handle);
  if (code != 0) debug(format("nvJitLink gave no machine code (error {}), so the cubin holds PTX alone", code));
  return code == 0 ? cubin : "";
}

int complete(const RewarpCall& call, Link& link) {
  std::vector<ptx::Source> sources = link.sources;
  if (link.hasLtoIr) {
    std::string text;
    if (const int code = callReal(call, "nvJitLinkComplete", call.arguments[0])) return code;
    if (const int code = readReal(call, call.arguments[0], "nvJitLinkGetLinkedPtx", text)) return code;
    sources.push_back({"<LTO>", text.substr(0, text.find('\0'))});
  }
  const ptx::Program checked(sources);
  link.cubin = image::wrapPtx(sources, link.has("-ptx") ? "" : machineCodeOf(call, link, sources));
  return 0;
}

/// Gives the size of a result, or its bytes.
int give(const RewarpCall& call, std::string_view result, bool sizeOnly) {
  if (call.arguments[1] == nullptr) return kNullInput;
  if (sizeOnly) {
    *argument<size_t*>(call, 1) = result.size();
  } else {
    std::ranges::copy(result, argument<char*>(call, 1));
  }
  return 0;
}

int giveCubin(const RewarpCall& call, bool sizeOnly) {
  return withLink(call, kRewarpLinkFailed, [&](const Link& link) {
    if (link.cubin.empty()) fail(Status::IllegalState, "the link is not complete");
    return give(call, link.cubin, sizeOnly);
  });
}

int giveErrors(const RewarpCall& call, bool sizeOnly) {
  return withLink(call, kRewarpLinkFailed, [&](const Link& link) {
    std::string log;
    readReal(call, call.arguments[0], "nvJitLinkGetErrorLog", log);
    log = log.substr(0, log.find('\0')) + link.errors;
    return give(call, {log.c_str(), log.empty() ? 0 : log.size() + 1}, sizeOnly);
  });
}

}  // namespace
}  // namespace rewarp::rtc

using namespace rewarp::rtc;

int rewarp_nvJitLinkCreate(const RewarpCall* call) {
  return guarded(kRewarpLinkFailed, [&] { return create(*call); });
}

int rewarp_nvJitLinkDestroy(const RewarpCall* call) {
  return guarded(kRewarpLinkFailed, [&] {
    auto* handle = argument<void**>(*call, 0);
    if (const std::lock_guard lock(mutex); handle != nullptr) links.erase(*handle);
    return callReal(*call, "nvJitLinkDestroy", handle);
  });
}

int rewarp_nvJitLinkAddData(const RewarpCall* call) {
  return withLink(*call, kInvalidInput, [&](Link& link) {
    const auto *data = argument<const char*>(*call, 2), *name = argument<const char*>(*call, 4);
    if (data == nullptr) return kNullInput;
    return add(*call, link, {data, argument<size_t>(*call, 3)}, name != nullptr ? name : "<linker input>");
  });
}

int rewarp_nvJitLinkAddFile(const RewarpCall* call) {
  return withLink(*call, kInvalidInput, [&](Link& link) {
    const auto* path = argument<const char*>(*call, 2);
    return path != nullptr ? add(*call, link, rewarp::readFile(path), path) : kNullInput;
  });
}

int rewarp_nvJitLinkComplete(const RewarpCall* call) {
  return withLink(*call, kPtxCompileFailed, [&](Link& link) { return complete(*call, link); });
}

int rewarp_nvJitLinkGetLinkedCubinSize(const RewarpCall* call) { return giveCubin(*call, true); }
int rewarp_nvJitLinkGetLinkedCubin(const RewarpCall* call) { return giveCubin(*call, false); }
int rewarp_nvJitLinkGetErrorLogSize(const RewarpCall* call) { return giveErrors(*call, true); }
int rewarp_nvJitLinkGetErrorLog(const RewarpCall* call) { return giveErrors(*call, false); }
