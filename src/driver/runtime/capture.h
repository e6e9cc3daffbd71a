#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "driver/runtime/graph.h"

// Stream capture: recording the work given to streams as a graph, instead of running it.
namespace rewarp::runtime {

struct Capture;

inline constexpr auto kRecaptureFailure = static_cast<Status>(918);

/// Whose captures forbid a thread's unsafe calls. The numbers are CUDA's.
enum class CaptureMode : uint8_t { Global, ThreadLocal, Relaxed };

/// What an event holds when it is recorded in a capture: the nodes that its stream had reached.
struct CapturedPoint {
  std::weak_ptr<Capture> capture;
  std::vector<std::pair<Handle, uint64_t>> dependencies;
};

/// The arrays stay valid until the stream is next used.
struct CaptureInfo {
  bool invalidated = false;
  uint64_t id = 0;
  Handle graph = 0;
  std::span<const Handle> nodes;
  std::span<const uint64_t> edgeData;
};

/// Records into `graph`, or into a new one if that is null.
void beginCapture(Stream& stream, CaptureMode mode, Graph* graph, std::span<const Edge> dependencies);
/// Records over `graph`: each operation must come where the graph has its next node, and is then offered to `replace`.
/// That is told whether the place and the type fit, and throws to fail the capture.
using Replacer = std::function<void(Node& node, Operation fresh, bool fits)>;
void beginRecapture(Stream& stream, CaptureMode mode, Graph& graph, Replacer replace);
std::shared_ptr<Graph> endCapture(Stream& stream);
/// Ends the capture that a stream is in, without a graph, because the stream is going away.
void abandonCapture(Stream& stream);

/// Absent unless the stream is being captured.
std::optional<CaptureInfo> captureInfo(Stream& stream);
void updateCaptureDependencies(Stream& stream, std::span<const Edge> dependencies, bool replace);
CaptureMode exchangeCaptureMode(CaptureMode mode);

/// Adds a node after those that the stream has reached. The second form makes the operation once they are known,
/// and in a recapture is also given the operation that it will replace.
void capture(Stream& stream, Operation operation);
void captureAfter(Stream& stream, const std::function<Operation(std::span<const Edge>, const Operation*)>& make);

CapturedPoint capturePoint(Stream& stream);
/// Makes the stream's later work depend on the point, and draws the stream into its capture.
void joinCapture(Stream& stream, const CapturedPoint& point);

/// Each of these invalidates the captures that the action would corrupt, and throws if there are any.
[[noreturn]] void breakCapture(Stream& stream, Status status, const char* action);
[[noreturn]] void refuseCapturedEvent(const CapturedPoint& point);
void refuseWhileCapturing(Stream& stream, const char* action);
void refuseWhileCapturing(const Context& context, const char* action);
void refuseImplicitCapture(const Context& context);
/// Throws if the stream is in a capture that has been invalidated.
void refuseIfInvalidated(Stream& stream);
/// For a call that acts at once and would not be replayed, such as an allocation.
void refuseUnsafeCall(const char* action);

}  // namespace rewarp::runtime
