#include "tests/simulator/streams.h"

#include <chrono>
#include <utility>

#include "tests/simulator/memory.h"

namespace pirogue::simulator {
namespace {

/// A real queue is finite too.
constexpr size_t kMaxPending = 4096;

Stream& legacy = *new Stream;

struct Event {
  static constexpr cudaError_t kBadHandle = cudaErrorInvalidResourceHandle;
  using Time = std::optional<std::chrono::steady_clock::time_point>;

  /// The time of the latest record; empty until its stream reaches it.
  std::shared_ptr<Time> time;
  bool is_captured = false;
};

Stream& stream_to_wait_for(cudaStream_t handle) {
  Stream& stream = stream_of(handle);
  stream.refuse_in_capture("a stream cannot be waited for or queried while it is captured");
  require_no_capture();
  return stream;
}

}  // namespace

void Stream::submit(Work work) {
  if (capture) {
    require(!capture->graph->is_invalidated, cudaErrorStreamCaptureInvalidated,
            "an earlier error invalidated the capture");
    capture->dependencies = {capture->graph->add({.dependencies = capture->dependencies, .work = std::move(work)})};
    return;
  }
  if (is_blocking) legacy.finish();
  if (pending.size() >= kMaxPending) finish();
  pending.push_back(std::move(work));
}

void Stream::finish() {
  if (pending.empty()) return;
  const DeviceAccess access;
  try {
    for (const Work& work : std::exchange(pending, {})) work();
    check_red_zones();
  } catch (const Refusal<cudaError_t>& fault) {
    sticky_error = fault.status;
    throw;
  }
}

void Stream::refuse_in_capture(const char* reason) {
  if (capture) capture->graph->is_invalidated = true;
  require(!capture, cudaErrorStreamCaptureUnsupported, "{}", reason);
}

Stream& stream_of(cudaStream_t handle) {
  require(sticky_error == cudaSuccess, sticky_error, "earlier work faulted");
  if (handle) return *find<Stream>(handle);
  for (const auto& [key, stream] : live<Stream>()) {
    if (!stream->is_blocking) continue;
    if (stream->capture) stream->capture->graph->is_invalidated = true;
    require(!stream->capture, cudaErrorStreamCaptureImplicit, "the legacy stream would wait for a captured stream");
    stream->finish();
  }
  return legacy;
}

void finish_all_streams() {
  for (const auto& [key, stream] : live<Stream>()) stream->finish();
  legacy.finish();
}

void require_no_capture() {
  for (const auto& [key, stream] : live<Stream>()) {
    const std::optional<Capture>& capture = stream->capture;
    if (!capture || capture->mode == cudaStreamCaptureModeRelaxed) continue;
    if (capture->mode == cudaStreamCaptureModeGlobal || capture->thread == std::this_thread::get_id()) {
      stream->refuse_in_capture("the mode of a capture in progress forbids this call");
    }
  }
}

extern "C" {

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return serve([&] {
    require(flags <= cudaStreamNonBlocking, cudaErrorInvalidValue, "unknown flags");
    create<Stream>(stream).is_blocking = flags != cudaStreamNonBlocking;
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return serve([&] {
    find<Stream>(stream)->finish();
    destroy<Stream>(stream);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return serve([&] {
    log_call("wait");
    stream_to_wait_for(stream).finish();
  });
}

cudaError_t cudaStreamQuery(cudaStream_t handle) {
  bool was_busy = false;
  const cudaError_t status = serve([&] {
    Stream& stream = stream_to_wait_for(handle);
    was_busy = !stream.pending.empty();
    stream.finish();  // Or polling would never end.
  });
  return status == cudaSuccess && was_busy ? cudaErrorNotReady : status;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return serve([&] { create<Event>(event); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return serve([&] { destroy<Event>(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event_handle, cudaStream_t stream_handle) {
  return serve([&] {
    Stream& stream = stream_of(stream_handle);
    Event& event = *find<Event>(event_handle);
    event = {std::make_shared<Event::Time>(), stream.capture.has_value()};
    if (!event.is_captured) stream.submit([time = event.time] { *time = std::chrono::steady_clock::now(); });
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return serve([&] {
    const Event &first = *find<Event>(start), &last = *find<Event>(end);
    require(first.time && last.time, cudaErrorInvalidResourceHandle, "an event was never recorded");
    require(!first.is_captured && !last.is_captured, cudaErrorCapturedEvent, "an event was recorded in a capture");
    require(*first.time && *last.time, cudaErrorNotReady, "nothing has waited for an event's stream");
    *milliseconds = std::chrono::duration<float, std::milli>(**last.time - **first.time).count();
  });
}

}  // extern "C"
}  // namespace pirogue::simulator
