#include "kernels/cuda/queue.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "kernels/cuda/strided_copy.h"

namespace pirogue::cuda {
namespace {

/// These bound how far the host runs ahead of the device.
constexpr size_t kMaxBatch = 512, kMaxInFlight = 64;
/// Up to this size, a copy by one thread is faster than a memcpy node.
constexpr size_t kMaxSmallCopyBytes = 16;

struct Range {
  const void* from;
  void* to;
  size_t bytes;
};

/// A null source means memset to zero.
class Copier : public Task {
  void launch(cudaStream_t stream, const Words& words) const override {
    const auto [from, to, bytes] = from_words<Range>(words);
    check(from ? cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream)
               : cudaMemsetAsync(to, 0, bytes, stream),
          "copy on the GPU");
  }
};
const auto kCopier = std::make_shared<const Copier>();

auto recorded_event(cudaStream_t stream) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "time the GPU");
  Owned<cudaEvent_t, cudaEventDestroy> owner(event);
  check(cudaEventRecord(event, stream), "time the GPU");
  return owner;
}

}  // namespace

Queue::Queue() : pool_(shared_pool()), stream_(create_stream()) {}

// An error may have left work running, even an endless loop.
Queue::~Queue() {
  *signals_.must_stop() = 1;
  reduction_workspace_.reset();
  trip_counts_.clear();
  for (void* address : retired_) cudaFreeAsync(address, stream_.get());
  cudaStreamSynchronize(stream_.get());
  cudaMemPoolTrimTo(pool_, 0);
  cudaGetLastError();
}

void Queue::begin(const Limits& limits) {
  require_first_gpu_current();
  limits_ = &limits;
}

void Queue::add(Command command) {
  pending_.push_back(std::move(command));
  if (pending_.size() >= kMaxBatch && !is_recording()) flush();
}

void Queue::flush() {
  if (is_recording()) fail("the host is needed inside a branch or a loop");
  if (in_flight_.size() >= kMaxInFlight) wait();
  if (!pending_.empty()) {
    const auto batch = graphs_.batch_of(std::exchange(pending_, {}));
    in_flight_.push_back(batch);
    if (batch->graph) {
      check(cudaGraphLaunch(batch->graph.get(), stream_.get()), "start a graph");
      // Wait here: the implicit wait of a kernel load or a copy could not be interrupted.
      if (has_loop(batch->commands)) wait_for_loops();
    } else {
      launch_directly(batch->commands, stream_.get(), [&] {
        wait();
        in_flight_.push_back(batch);
      });
    }
  }
  for (; !retired_.empty(); retired_.pop_back()) {
    check(cudaFreeAsync(retired_.back(), stream_.get()), "free GPU memory");
    has_freed_ = true;
  }
}

void Queue::wait_for_loops() {
  cudaError_t status = cudaSuccess;
  while ((status = cudaStreamQuery(stream_.get())) == cudaErrorNotReady) {
    if (limits_->is_interrupted() || signals_.has_fault()) *signals_.must_stop() = 1;
    // Clear cudaErrorNotReady.
    cudaGetLastError();
    std::this_thread::yield();
  }
  check(status, "finish the GPU's work");
}

void Queue::wait() {
  check(cudaStreamSynchronize(stream_.get()), "finish the GPU's work");
  in_flight_.clear();
  signals_.raise_fault(*limits_);
  if (limits_->is_interrupted()) limits_->stop();
  if (*signals_.must_stop()) fail("interrupted");
}

std::chrono::nanoseconds Queue::time_pending() {
  constexpr int64_t kHeadStartNanoseconds = 50'000;
  device_function("control_flow.cuh", "delay_stream", "int64_t")
      ->launch(stream_.get(), words_of(Grid{1}, kHeadStartNanoseconds));
  const auto start = recorded_event(stream_.get());
  flush();
  const auto end = recorded_event(stream_.get());
  wait();
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "time the GPU");
  return std::chrono::round<std::chrono::nanoseconds>(std::chrono::duration<float, std::milli>(milliseconds));
}

std::optional<std::chrono::nanoseconds> Queue::finish(bool is_timed) {
  if (is_timed && !pending_.empty()) return time_pending();
  flush();
  wait();
  if (std::exchange(has_freed_, false)) {
    // The cached graphs refer to freed memory.
    graphs_.clear();
    check(cudaMemPoolTrimTo(pool_, 0), "free GPU memory");
  }
  return std::nullopt;
}

std::shared_ptr<std::byte> Queue::allocate(size_t bytes) {
  // Free first, so that a growing buffer is not held twice.
  if (!retired_.empty() && !is_recording()) flush();
  void* address = nullptr;
  check_allocation(cudaMallocFromPoolAsync(&address, std::max<size_t>(bytes, 1), pool_, stream_.get()), bytes);
  return {static_cast<std::byte*>(address), [this](void* retired) { retired_.push_back(retired); }};
}

void* Queue::reduction_workspace(size_t bytes) {
  if (!reduction_workspace_) {
    reduction_workspace_ = allocate(bytes);
    check(cudaMemsetAsync(reduction_workspace_.get(), 0, bytes, stream_.get()), "set GPU memory");
  }
  return reduction_workspace_.get();
}

void Queue::upload(const void* from, void* to, size_t bytes) {
  if (bytes == 0) return;
  flush();
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_.get()), "copy to the GPU");
}

void Queue::download(const void* from, void* to, size_t bytes) {
  if (bytes == 0) return;
  flush();
  wait();
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream_.get()), "copy from the GPU");
  check(cudaStreamSynchronize(stream_.get()), "copy from the GPU");
}

void Queue::copy(const Copy& copy) {
  if (copy.bytes == 0) return;
  if (copy.rows == 1) return add(kCopier, words_of(Range{copy.from, copy.to, copy.bytes}));
  const auto bytes = static_cast<int64_t>(copy.bytes);
  copy_strided(*this, 1, {static_cast<int64_t>(copy.rows), bytes}, {copy.from, {bytes, 1}},
               {copy.to, {static_cast<int64_t>(copy.pitch), 1}});
}

void Queue::fill_with_zeros(void* to, size_t bytes) { add(kCopier, words_of(Range{nullptr, to, bytes})); }

Commands Queue::record(const std::function<void()>& region) {
  Commands outer = std::exchange(pending_, {});
  const auto leave = [&] {
    --depth_;
    return std::exchange(pending_, std::move(outer));
  };
  ++depth_;
  try {
    region();
  } catch (...) {
    leave();
    throw;
  }
  return leave();
}

void Queue::branch(const void* condition, const std::function<void()>& then, const std::function<void()>& otherwise) {
  const Flow flow = {{.decision = signals_.decision(), .condition = static_cast<const uint8_t*>(condition)}};
  std::vector<Commands> regions;
  for (const auto& region : {then, otherwise}) regions.push_back(record(region));
  add({nullptr, words_of(flow), std::move(regions)});
}

void Queue::loop(const std::string& location, const void* condition, int64_t trips_made,
                 const std::function<TripEnd()>& body) {
  // Give the loop its own graph, which stays valid when the shapes around it change.
  if (!is_recording()) flush();
  std::shared_ptr<std::byte>& trips = trip_counts_[&location];
  if (!trips) trips = allocate(sizeof(int64_t));
  const ConditionArguments at_entry = {.decision = signals_.decision(),
                                       .condition = static_cast<const uint8_t*>(condition),
                                       .trips = reinterpret_cast<int64_t*>(trips.get()),
                                       .first_trip = trips_made,
                                       .max_trips = limits_->max_trips,
                                       .must_stop = signals_.must_stop()};
  Flow flow = {at_entry, at_entry};
  ConditionArguments& next = flow.after_trip;
  next.first_trip = -1;
  Commands trip = record([&] {
    const TripEnd end = body();
    next.condition = static_cast<const uint8_t*>(end.condition);
    // Copies that depend on each other have the same size, so large and small ones can be issued separately.
    for (const Copy& each : end.copies) {
      if (each.bytes > kMaxSmallCopyBytes) {
        copy(each);
        continue;
      }
      if (next.copy_count == kMaxSmallCopies) fail("it has too many carries");
      next.copies[next.copy_count++] = {static_cast<const uint8_t*>(each.from), static_cast<uint8_t*>(each.to),
                                        static_cast<int64_t>(each.bytes)};
    }
  });
  // Register after the body's faults: an out-of-range index may be why the loop does not end.
  flow.at_entry.fault = next.fault =
      signals_.fault_at({location}, [](const Fault&, const Limits& limits) { limits.stop(); });
  add({nullptr, words_of(flow), {std::move(trip)}});
  if (!is_recording()) flush();
}

}  // namespace pirogue::cuda
