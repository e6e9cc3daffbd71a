#include <algorithm>
#include <span>
#include <vector>

#include "compiler/image/load.h"
#include "loader/rtc/call.h"

namespace rewarp::rtc {
namespace {

constexpr int kInvalidInput = 3;

/// Asks for PTX in place of machine code, which saves the time that NVRTC would take to make it.
std::string virtualTarget(std::string option, bool followsFlag) {
  const bool names = followsFlag || option.starts_with("-arch") || option.starts_with("--gpu-architecture");
  const size_t at = names ? option.find("sm_") : std::string::npos;
  return at == std::string::npos ? option : option.replace(at, 2, "compute");
}

int compile(const RewarpCall& call) {
  const auto count = argument<int>(call, 1);
  const auto* given = argument<const char* const*>(call, 2);
  if (count <= 0 || given == nullptr || std::count(given, given + count, nullptr) != 0) {
    return callReal(call, "nvrtcCompileProgram", call.arguments[0], count, given);
  }
  std::vector<std::string> options;
  for (const char* option : std::span(given, count)) {
    const bool followsFlag = !options.empty() && (options.back() == "-arch" || options.back() == "--gpu-architecture");
    options.push_back(virtualTarget(option, followsFlag));
  }
  std::vector<const char*> pointers(options.size());
  std::ranges::transform(options, pointers.begin(), &std::string::c_str);
  return callReal(call, "nvrtcCompileProgram", call.arguments[0], count, pointers.data());
}

/// Passes the cubin to `give`. It is empty where there is no PTX, as after -dlto.
template <class Give>
int withCubin(const RewarpCall& call, const Give& give) {
  return guarded(kRewarpNvrtcFailed, [&] {
    size_t bytes = 0;
    if (const int code = callReal(call, "nvrtcGetPTXSize", call.arguments[0], &bytes)) return code;
    if (call.arguments[1] == nullptr) return kInvalidInput;
    std::string text(bytes, '\0');
    if (const int code = bytes > 1 ? callReal(call, "nvrtcGetPTX", call.arguments[0], text.data()) : 0) return code;
    give(bytes > 1 ? image::wrapPtx({{"<NVRTC>", std::move(text)}}) : "");
    return 0;
  });
}

}  // namespace
}  // namespace rewarp::rtc

using namespace rewarp::rtc;

int rewarp_nvrtcCompileProgram(const RewarpCall* call) {
  return guarded(kRewarpNvrtcFailed, [&] { return compile(*call); });
}

int rewarp_nvrtcGetCUBINSize(const RewarpCall* call) {
  return withCubin(*call, [&](const std::string& cubin) { *argument<size_t*>(*call, 1) = cubin.size(); });
}

int rewarp_nvrtcGetCUBIN(const RewarpCall* call) {
  return withCubin(*call, [&](const std::string& cubin) { std::ranges::copy(cubin, argument<char*>(*call, 1)); });
}
