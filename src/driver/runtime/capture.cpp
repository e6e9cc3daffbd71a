#include "driver/runtime/capture.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "support/lifetime.h"

namespace rewarp::runtime {

struct Capture {
  uint64_t id;
  CaptureMode mode;
  uint64_t thread;
  const Stream* origin;
  std::shared_ptr<Graph> graph;
  bool ownsGraph;
  /// Nodes that the graph had before, or that the application added itself, need not be joined to the origin.
  std::unordered_set<Handle> captured;
  bool invalidated = false;
  Replacer replace;       ///< Only in a recapture,
  size_t recaptured = 0;  ///< which has met this many of the graph's nodes.
};

namespace {

/// A stream that is being captured. It names nodes by handle, because the application may destroy them meanwhile.
struct Member {
  std::shared_ptr<Stream> stream;
  std::shared_ptr<Capture> capture;
  std::vector<Handle> nodes;
  std::vector<uint64_t> edgeData;

  void depend(Handle node, uint64_t data) {
    if (std::ranges::count(nodes, node) != 0) return;
    nodes.push_back(node);
    edgeData.push_back(data);
  }

  void forgetDependencies() {
    nodes.clear();
    edgeData.clear();
  }

  std::vector<Edge> dependencies() const {
    std::vector<Edge> edges;
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (const auto node = findAs<Node>(nodes[i])) edges.push_back({node.get(), edgeData[i]});
    }
    return edges;
  }
};

std::recursive_mutex mutex;
auto& members = *new std::map<const Stream*, Member>;
std::atomic<unsigned> activeCaptures = 0;
uint64_t nextId = 1;
thread_local CaptureMode threadMode = CaptureMode::Global;

Member& memberOf(const Stream& stream) {
  const auto found = members.find(&stream);
  if (found == members.end()) fail(Status::IllegalState, "the stream is not being captured");
  return found->second;
}

void requireValid(const Capture& capture) {
  if (capture.invalidated) fail(Status::CaptureInvalidated, "an earlier error has invalidated the capture");
}

Member& validMemberOf(const Stream& stream) {
  Member& member = memberOf(stream);
  requireValid(*member.capture);
  return member;
}

Member& enrol(Stream& stream, std::shared_ptr<Capture> capture) {
  if (stream.kind() == Stream::Kind::Legacy) fail(Status::CaptureUnsupported, "the legacy stream cannot be captured");
  stream.setCapturing(true);
  return members[&stream] = Member{share(stream), std::move(capture)};
}

void dissolve(const Capture& capture) {
  std::erase_if(members, [&](const auto& entry) {
    const bool own = entry.second.capture.get() == &capture;
    if (own) entry.second.stream->setCapturing(false);
    return own;
  });
  if (capture.ownsGraph) capture.graph->owned = false;
  --activeCaptures;
}

/// Whether all captured work leads to the origin stream's present position.
bool joined(const Member& origin) {
  return std::ranges::all_of(origin.capture->graph->nodes(), [&](const std::shared_ptr<Node>& node) {
    return !node->dependents.empty() || !origin.capture->captured.contains(node->handle()) ||
           std::ranges::count(origin.nodes, node->handle()) != 0;
  });
}

using Maker = std::function<Operation(std::span<const Edge>, const Operation*)>;

bool sameEdges(std::span<const Edge> a, std::span<const Edge> b) {
  return std::ranges::is_permutation(a, b,
                                     [](const Edge& x, const Edge& y) { return x.node == y.node && x.data == y.data; });
}

Node& recapture(Capture& capture, std::span<const Edge> dependencies, const Maker& make) {
  capture.invalidated = true;  // Unless all goes well.
  const auto& nodes = capture.graph->nodes();
  if (capture.recaptured >= nodes.size()) fail(kRecaptureFailure, "the recapture has more nodes than the graph");
  Node& node = *nodes[capture.recaptured++];
  Operation fresh = make(dependencies, &node.operation);
  const bool fits = fresh.index() == node.operation.index() && sameEdges(dependencies, node.dependencies);
  capture.replace(node, std::move(fresh), fits);
  capture.invalidated = false;
  return node;
}

template <class Predicate>
void refuseIfAny(Status status, const char* action, const Predicate& affected) {
  if (activeCaptures == 0) return;
  const std::lock_guard lock(mutex);
  bool any = false;
  for (const auto& [stream, member] : members) {
    if (affected(member)) any = member.capture->invalidated = true;
  }
  if (any) fail(status, "{} is not allowed during a stream capture", action);
}

}  // namespace

void beginCapture(Stream& stream, CaptureMode mode, Graph* graph, std::span<const Edge> dependencies) {
  const std::lock_guard lock(mutex);
  if (members.contains(&stream)) fail(Status::IllegalState, "the stream is being captured already");
  if (graph != nullptr) graph->checkDependencies(dependencies);
  const auto capture = std::make_shared<Capture>(Capture{nextId++, mode, threadId(), &stream});
  Member& member = enrol(stream, capture);
  capture->ownsGraph = graph == nullptr;
  capture->graph = graph != nullptr ? share(*graph) : publish<Graph>();
  capture->graph->owned |= capture->ownsGraph;
  for (const Edge& edge : dependencies) member.depend(edge.node->handle(), edge.data);
  ++activeCaptures;
}

void beginRecapture(Stream& stream, CaptureMode mode, Graph& graph, Replacer replace) {
  const std::lock_guard lock(mutex);
  beginCapture(stream, mode, &graph, {});
  memberOf(stream).capture->replace = std::move(replace);
  graph.userReferences = std::make_shared<UserReferences>();
}

std::shared_ptr<Graph> endCapture(Stream& stream) {
  const std::lock_guard lock(mutex);
  const Member& member = memberOf(stream);
  const std::shared_ptr<Capture> capture = member.capture;
  if (capture->origin != &stream) breakCapture(stream, Status::CaptureUnmatched, "ending it in another stream");
  const bool wrongThread = capture->mode != CaptureMode::Relaxed && capture->thread != threadId();
  const bool complete = joined(member);
  dissolve(*capture);
  const bool fallsShort = capture->replace && capture->recaptured != capture->graph->nodes().size();
  if (!wrongThread && !capture->invalidated && complete && !fallsShort) return capture->graph;
  if (capture->ownsGraph) capture->graph->destroy();
  if (wrongThread) fail(Status::CaptureWrongThread, "the capture was begun on another thread");
  requireValid(*capture);
  if (fallsShort) fail(kRecaptureFailure, "the recapture has fewer nodes than the graph");
  fail(Status::CaptureUnjoined, "the capture has work that its first stream does not wait for");
}

void abandonCapture(Stream& stream) {
  const std::lock_guard lock(mutex);
  const auto found = members.find(&stream);
  if (found == members.end()) return;
  const std::shared_ptr<Capture> capture = found->second.capture;
  if (capture->origin != &stream) {
    stream.setCapturing(false);
    members.erase(found);
    return;
  }
  dissolve(*capture);
  if (capture->ownsGraph) capture->graph->destroy();
}

std::optional<CaptureInfo> captureInfo(Stream& stream) {
  if (activeCaptures == 0) return std::nullopt;
  const std::lock_guard lock(mutex);
  for (const auto& [other, member] : members) {
    // Unlike giving the legacy stream work, asking about it does the capture no harm.
    if (stream.kind() == Stream::Kind::Legacy && other->kind() == Stream::Kind::Blocking &&
        &other->context() == &stream.context()) {
      fail(Status::CaptureImplicit, "the legacy stream depends on a stream that is being captured");
    }
  }
  const auto found = members.find(&stream);
  if (found == members.end()) return std::nullopt;
  const Member& member = found->second;
  const Capture& capture = *member.capture;
  return CaptureInfo{capture.invalidated, capture.id, capture.graph->handle(), member.nodes, member.edgeData};
}

void updateCaptureDependencies(Stream& stream, std::span<const Edge> dependencies, bool replace) {
  const std::lock_guard lock(mutex);
  Member& member = validMemberOf(stream);
  member.capture->graph->checkDependencies(dependencies);
  if (replace) {
    for (const Handle dropped : member.nodes) member.capture->captured.erase(dropped);
    member.forgetDependencies();
  }
  for (const Edge& edge : dependencies) member.depend(edge.node->handle(), edge.data);
}

CaptureMode exchangeCaptureMode(CaptureMode mode) { return std::exchange(threadMode, mode); }

void capture(Stream& stream, Operation operation) {
  captureAfter(stream, [&](std::span<const Edge>, const Operation*) { return std::move(operation); });
}

void captureAfter(Stream& stream, const Maker& make) {
  const std::lock_guard lock(mutex);
  Member& member = validMemberOf(stream);
  const std::vector<Edge> dependencies = member.dependencies();
  Capture& capture = *member.capture;
  const Node& node = capture.replace ? recapture(capture, dependencies, make)
                                     : capture.graph->add(make(dependencies, nullptr), dependencies);
  capture.captured.insert(node.handle());
  member.forgetDependencies();
  member.depend(node.handle(), 0);
}

CapturedPoint capturePoint(Stream& stream) {
  const std::lock_guard lock(mutex);
  const Member& member = validMemberOf(stream);
  CapturedPoint point{member.capture};
  for (size_t i = 0; i < member.nodes.size(); ++i) point.dependencies.emplace_back(member.nodes[i], member.edgeData[i]);
  return point;
}

void joinCapture(Stream& stream, const CapturedPoint& point) {
  const std::lock_guard lock(mutex);
  const std::shared_ptr<Capture> capture = point.capture.lock();
  if (!capture) refuseCapturedEvent(point);
  requireValid(*capture);
  if (stream.kind() == Stream::Kind::Legacy) {
    capture->invalidated = true;
    fail(Status::CaptureImplicit, "the legacy stream cannot join a capture");
  }
  Member& member = members.contains(&stream) ? validMemberOf(stream) : enrol(stream, capture);
  if (member.capture != capture) {
    capture->invalidated = true;
    breakCapture(stream, Status::CaptureMerge, "waiting for another capture");
  }
  for (const auto& [node, data] : point.dependencies) member.depend(node, data);
}

void breakCapture(Stream& stream, Status status, const char* action) {
  const std::lock_guard lock(mutex);
  memberOf(stream).capture->invalidated = true;
  fail(status, "{} is not allowed during a stream capture", action);
}

void refuseCapturedEvent(const CapturedPoint& point) {
  const std::lock_guard lock(mutex);
  const auto capture = point.capture.lock();
  if (!capture) fail(Status::InvalidValue, "the event was last recorded in a capture that has ended");
  capture->invalidated = true;
  fail(Status::CapturedEvent, "the event was last recorded in a stream capture");
}

void refuseWhileCapturing(Stream& stream, const char* action) {
  if (stream.capturing()) breakCapture(stream, Status::CaptureUnsupported, action);
}

void refuseWhileCapturing(const Context& context, const char* action) {
  refuseIfAny(Status::CaptureUnsupported, action,
              [&](const Member& member) { return &member.stream->context() == &context; });
}

void refuseImplicitCapture(const Context& context) {
  refuseIfAny(Status::CaptureImplicit, "using the legacy stream", [&](const Member& member) {
    return &member.stream->context() == &context && member.stream->kind() == Stream::Kind::Blocking;
  });
}

void refuseIfInvalidated(Stream& stream) {
  if (activeCaptures == 0) return;
  const std::lock_guard lock(mutex);
  if (members.contains(&stream)) validMemberOf(stream);
}

void refuseUnsafeCall(const char* action) {
  refuseIfAny(Status::CaptureUnsupported, action, [](const Member& member) {
    const Capture& capture = *member.capture;
    if (threadMode == CaptureMode::Relaxed || capture.mode == CaptureMode::Relaxed) return false;
    return capture.thread == threadId() || (threadMode == CaptureMode::Global && capture.mode == CaptureMode::Global);
  });
}

}  // namespace rewarp::runtime
