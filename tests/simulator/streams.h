#pragma once

#include <optional>
#include <thread>
#include <vector>

#include "tests/simulator/graphs.h"

namespace pirogue::simulator {

struct Capture {
  std::shared_ptr<Graph> graph;
  /// What the next node will depend on.
  std::vector<cudaGraphNode_t> dependencies;
  cudaStreamCaptureMode mode;
  unsigned long long id;
  std::thread::id thread = std::this_thread::get_id();
};

/// Work is deferred until something waits for it, to expose a missing synchronisation.
struct Stream {
  static constexpr cudaError_t kBadHandle = cudaErrorInvalidResourceHandle;

  /// Queues the work, or makes it a node of the graph being captured.
  void submit(Work work);
  void finish();
  /// If the stream is being captured, invalidates the capture and refuses.
  void refuse_in_capture(const char* reason);

  /// Whether it synchronises with the legacy stream.
  bool is_blocking = false;
  std::vector<Work> pending;
  std::optional<Capture> capture;
};

/// Null is the legacy stream.
Stream& stream_of(cudaStream_t handle);
void finish_all_streams();

/// For what NVIDIA calls potentially unsafe: calls that the mode of a capture on any stream may forbid.
void require_no_capture();

}  // namespace pirogue::simulator
