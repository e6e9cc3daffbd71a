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
  bool optimizes = false, hasLtoIr = false;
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
  const auto has = [&](std::string_view wanted) {
    return std::ranges::any_of(options, [&](const char* option) { return option != nullptr && option == wanted; });
  };
  const auto link = std::make_shared<Link>(Link{.optimizes = has("-lto")});
  if (link->optimizes && !has("-ptx")) options.push_back("-ptx");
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
  if (type == Input::LtoIr || (link.optimizes && !isPtx)) {
    link.hasLtoIr = true;
    return callReal(call, "nvJitLinkAddData", call.arguments[0], type, bytes.data(), bytes.size(), name);
  }
  for (ptx::Source& source : image::ptxIn(bytes, name, runtime::configuredCapability())) {
    link.sources.push_back(std::move(source));
  }
  return 0;
}

/// Reads one of the real link's results, through its pair of functions.
int readReal(const RewarpCall& call, const std::string& getter, std::string& text) {
  size_t bytes = 0;
  if (const int code = callReal(call, (getter + "Size").c_str(), call.arguments[0], &bytes)) return code;
  text.resize(bytes + 1);
  const int code = callReal(call, getter.c_str(), call.arguments[0], text.data());
  text.resize(text.find('\0'));
  return code;
}

int complete(const RewarpCall& call, Link& link) {
  std::vector<ptx::Source> sources = link.sources;
  if (link.hasLtoIr) {
    if (const int code = callReal(call, "nvJitLinkComplete", call.arguments[0])) return code;
    if (const int code = readReal(call, "nvJitLinkGetLinkedPtx", sources.emplace_back(ptx::Source{"<LTO>"}).text))
      return code;
  }
  const ptx::Program checked(sources);
  link.cubin = image::wrapPtx(sources);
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
    readReal(call, "nvJitLinkGetErrorLog", log);
    log += link.errors;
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
