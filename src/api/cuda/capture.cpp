#include "driver/runtime/capture.h"

#include <algorithm>

#include "api/cuda/node.h"

namespace rewarp::api {
namespace {

runtime::CaptureMode modeOf(CUstreamCaptureMode mode) {
  require(mode <= CU_STREAM_CAPTURE_MODE_RELAXED, "a known capture mode");
  return static_cast<runtime::CaptureMode>(mode);
}

void cuStreamBeginCapture_v2(Stream& stream, CUstreamCaptureMode mode) {
  runtime::beginCapture(stream, modeOf(mode), nullptr, {});
}

void cuStreamBeginCapture(Stream& stream) { cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED); }

void cuStreamBeginCaptureToGraph(Stream& stream, Graph& graph, const CUgraphNode* after, const CUgraphEdgeData* data,
                                 size_t count, CUstreamCaptureMode mode) {
  runtime::beginCapture(stream, modeOf(mode), &graph, edgesOf(after, data, count));
}

/// Gives a node its recaptured operation, having told the application if that differs.
struct Recapture {
  CUgraphRecaptureCallback callback;
  void* data;

  CUresult tell(Node& node, const runtime::Operation& fresh, CUgraphRecaptureStatus status) const {
    if (callback == nullptr) return CUDA_SUCCESS;
    Node standIn(node.graph, fresh);
    const CUgraphNodeParams before = describe(node), after = describe(standIn);
    return callback(data, handleOf(node), &before, &after, status);
  }

  void operator()(Node& node, runtime::Operation fresh, bool fits) const {
    if (fits && fresh == node.operation) return;
    const CUgraphNodeType type = typeOf(node);
    if (!fits || type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
      tell(node, fresh, CU_GRAPH_RECAPTURE_ERROR);
      fail(runtime::kRecaptureFailure, "node {} is recaptured with another type, place or memory", node.id);
    }
    const bool eligible = canUpdate(node.operation, fresh);
    if (tell(node, fresh,
             eligible ? CU_GRAPH_RECAPTURE_ELIGIBLE_FOR_UPDATE : CU_GRAPH_RECAPTURE_INELIGIBLE_FOR_UPDATE) !=
        CUDA_SUCCESS) {
      fail(runtime::kRecaptureFailure, "the callback refused the new parameters of node {}", node.id);
    }
    node.setOperation(std::move(fresh));
  }
};

void cuStreamBeginRecaptureToGraph(Stream& stream, CUstreamCaptureMode mode, Graph& graph,
                                   CUgraphRecaptureCallback callback, void* data) {
  runtime::beginRecapture(stream, modeOf(mode), graph, Recapture{callback, data});
}

void cuStreamEndCapture(Stream& stream, CUgraph* out) {
  storeIfWanted(out, nullptr);
  storeIfWanted(out, handleOf(*runtime::endCapture(stream)));
}

void cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode& mode) {
  mode = static_cast<CUstreamCaptureMode>(runtime::exchangeCaptureMode(modeOf(mode)));
}

void cuStreamGetCaptureInfo_v3(Stream& stream, CUstreamCaptureStatus& status, cuuint64_t* id, CUgraph* graph,
                               const CUgraphNode** nodes, const CUgraphEdgeData** data, size_t* count) {
  const auto info = runtime::captureInfo(stream);
  status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (!info) return;
  status = info->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  if (nodes != nullptr && data == nullptr && std::ranges::any_of(info->edgeData, std::identity())) {
    fail(Status::LossyQuery, "the dependencies have data that was not asked for");
  }
  storeIfWanted(id, info->id);
  storeIfWanted(graph, Opaque{info->graph});
  storeIfWanted(nodes, reinterpret_cast<const CUgraphNode*>(info->nodes.data()));
  storeIfWanted(data, reinterpret_cast<const CUgraphEdgeData*>(info->edgeData.data()));
  storeIfWanted(count, info->nodes.size());
}

void cuStreamGetCaptureInfo_v2(Stream& stream, CUstreamCaptureStatus& status, cuuint64_t* id, CUgraph* graph,
                               const CUgraphNode** nodes, size_t* count) {
  cuStreamGetCaptureInfo_v3(stream, status, id, graph, nodes, nullptr, count);
}

void cuStreamGetCaptureInfo(Stream& stream, CUstreamCaptureStatus& status, cuuint64_t* id) {
  cuStreamGetCaptureInfo_v2(stream, status, id, nullptr, nullptr, nullptr);
}

void cuStreamIsCapturing(Stream& stream, CUstreamCaptureStatus& status) {
  cuStreamGetCaptureInfo(stream, status, nullptr);
}

void cuStreamUpdateCaptureDependencies_v2(Stream& stream, CUgraphNode* nodes, const CUgraphEdgeData* data, size_t count,
                                          unsigned flags) {
  requireFlags(flags, CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  runtime::updateCaptureDependencies(stream, edgesOf(nodes, data, count), flags != 0);
}

void cuStreamUpdateCaptureDependencies(Stream& stream, CUgraphNode* nodes, size_t count, unsigned flags) {
  cuStreamUpdateCaptureDependencies_v2(stream, nodes, nullptr, count, flags);
}

}  // namespace
}  // namespace rewarp::api

#include "capture.exports"
