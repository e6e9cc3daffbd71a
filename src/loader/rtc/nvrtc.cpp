#include <algorithm>

#include "compiler/image/load.h"
#include "loader/rtc/call.h"

namespace rewarp::rtc {
namespace {

constexpr int kInvalidInput = 3;

/// Passes the cubin to `give`. Like NVRTC's own, it is empty after -dlto or for a virtual architecture.
template <class Give>
int withCubin(const RewarpCall& call, const Give& give) {
  return guarded(kRewarpNvrtcFailed, [&] {
    std::string machineCode, text;
    if (const int code = readReal(call, call.arguments[0], "nvrtcGetCUBIN", machineCode)) return code;
    if (const int code = readReal(call, call.arguments[0], "nvrtcGetPTX", text)) return code;
    if (call.arguments[1] == nullptr) return kInvalidInput;
    give(machineCode.empty() ? "" : image::wrapPtx({{"<NVRTC>", std::move(text)}}, machineCode));
    return 0;
  });
}

}  // namespace
}  // namespace rewarp::rtc

using namespace rewarp::rtc;

int rewarp_nvrtcGetCUBINSize(const RewarpCall* call) {
  return withCubin(*call, [&](const std::string& cubin) { *argument<size_t*>(*call, 1) = cubin.size(); });
}

int rewarp_nvrtcGetCUBIN(const RewarpCall* call) {
  return withCubin(*call, [&](const std::string& cubin) { std::ranges::copy(cubin, argument<char*>(*call, 1)); });
}
