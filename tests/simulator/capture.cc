// The runtime's calls that capture a stream's work into a graph.

#include "tests/simulator/streams.h"

namespace pirogue::simulator {
namespace {

void require_may_begin(cudaStream_t stream, cudaStreamCaptureMode mode) {
  require(stream != nullptr, cudaErrorStreamCaptureUnsupported, "the legacy stream cannot be captured");
  require(!stream_of(stream).capture, cudaErrorIllegalState, "the stream is being captured already");
  require(mode <= cudaStreamCaptureModeRelaxed, cudaErrorInvalidValue, "unknown mode");
}

Capture& capture_of(cudaStream_t stream) {
  std::optional<Capture>& capture = stream_of(stream).capture;
  require(capture.has_value(), cudaErrorIllegalState, "the stream is not being captured");
  return *capture;
}

unsigned long long captures_begun = 0;

}  // namespace

extern "C" {

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return serve([&] {
    require_may_begin(stream, mode);
    cudaGraph_t graph = nullptr;
    create<Graph>(&graph);
    stream_of(stream).capture = Capture{find<Graph>(graph), {}, mode, ++captures_begun};
  });
}

cudaError_t cudaStreamBeginCaptureToGraph(cudaStream_t stream, cudaGraph_t handle, const cudaGraphNode_t* nodes,
                                          const cudaGraphEdgeData* /*edges*/, size_t count,
                                          cudaStreamCaptureMode mode) {
  return serve([&] {
    require_may_begin(stream, mode);
    const std::shared_ptr<Graph>& graph = find<Graph>(handle);
    stream_of(stream).capture = Capture{graph, graph->own_nodes(nodes, count), mode, ++captures_begun};
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return serve([&] {
    const Capture capture = capture_of(stream);
    require(capture.mode == cudaStreamCaptureModeRelaxed || capture.thread == std::this_thread::get_id(),
            cudaErrorStreamCaptureWrongThread, "another thread began the capture");
    stream_of(stream).capture.reset();
    const bool is_invalidated = capture.graph->is_invalidated;
    if (graph) *graph = is_invalidated ? nullptr : capture.graph->handle();
    if (is_invalidated && !capture.graph->parent) capture.graph->destroy_handles();
    require(!is_invalidated, cudaErrorStreamCaptureInvalidated, "an earlier error invalidated the capture");
  });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                                     cudaGraph_t* graph, const cudaGraphNode_t** nodes, const cudaGraphEdgeData** edges,
                                     size_t* count) {
  return serve([&] {
    require(status && (nodes || !edges), cudaErrorInvalidValue, "the status is required, and edges need their nodes");
    const std::optional<Capture>& capture = stream_of(stream).capture;
    *status = !capture                         ? cudaStreamCaptureStatusNone
              : capture->graph->is_invalidated ? cudaStreamCaptureStatusInvalidated
                                               : cudaStreamCaptureStatusActive;
    if (*status != cudaStreamCaptureStatusActive) return;
    static auto& plain_edges = *new std::map<size_t, std::vector<cudaGraphEdgeData>>;
    const size_t size = capture->dependencies.size();
    if (id) *id = capture->id;
    if (graph) *graph = capture->graph->handle();
    if (nodes) *nodes = capture->dependencies.data();
    if (edges) *edges = plain_edges.try_emplace(size, size).first->second.data();
    if (count) *count = size;
  });
}

cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream, cudaGraphNode_t* nodes,
                                                const cudaGraphEdgeData* /*edges*/, size_t count, unsigned flags) {
  return serve([&] {
    require(flags <= cudaStreamSetCaptureDependencies, cudaErrorInvalidValue, "unknown flags");
    Capture& capture = capture_of(stream);
    const std::vector<cudaGraphNode_t> added = capture.graph->own_nodes(nodes, count);
    if (flags == cudaStreamSetCaptureDependencies) capture.dependencies.clear();
    capture.dependencies.insert(capture.dependencies.end(), added.begin(), added.end());
  });
}

}  // extern "C"
}  // namespace pirogue::simulator
