#pragma once

#include <map>

#include "kernels/cuda/function.h"
#include "kernels/cuda/graphs.h"
#include "kernels/cuda/signals.h"
#include "kernels/device.h"
#include "kernels/kernel.h"

struct cudnnContext;
struct cublasLtContext;

namespace pirogue::cuda {

/// A frame's stream. It buffers commands until the host needs a result, then launches them as one batch. A warm call
/// repeats the previous call's commands, and so replays their graph.
class Queue : public Stream {
 public:
  static Queue& of(const Signature& signature) { return static_cast<Queue&>(*signature.stream); }

  Queue();
  ~Queue() override;

  void add(std::shared_ptr<const Task> task, Words words) { add({std::move(task), std::move(words)}); }
  void fill_with_zeros(void* to, size_t bytes);
  Signals& signals() { return signals_; }
  cudaStream_t stream() const { return stream_.get(); }
  /// Scratch for reductions across blocks. Zero-initialised, and at a fixed address.
  void* reduction_workspace(size_t bytes);

  /// Library handles, set by the first kernel that needs them.
  std::shared_ptr<cudnnContext> cudnn;
  std::shared_ptr<cublasLtContext> cublaslt;

  void begin(const Limits& limits) override;
  std::optional<std::chrono::nanoseconds> finish(bool is_timed) override;
  std::shared_ptr<std::byte> allocate(size_t bytes) override;
  void upload(const void* from, void* to, size_t bytes) override;
  void download(const void* from, void* to, size_t bytes) override;
  void copy(const Copy& copy) override;
  void branch(const void* condition, const std::function<void()>& then,
              const std::function<void()>& otherwise) override;
  void loop(const std::string& location, const void* condition, int64_t trips_made,
            const std::function<TripEnd()>& body) override;
  bool is_recording() const override { return depth_ > 0; }

 private:
  void add(Command command);
  Commands record(const std::function<void()>& region);
  void flush();
  void wait();
  void wait_for_loops();
  std::chrono::nanoseconds time_pending();

  cudaMemPool_t pool_;
  OwnedStream stream_;
  Signals signals_;
  const Limits* limits_ = nullptr;

  Commands pending_;
  int depth_ = 0;
  /// Keeps kernels and graphs alive until the device has finished with them.
  std::vector<std::shared_ptr<const Batch>> in_flight_;
  GraphCache graphs_;

  /// Released memory that pending commands may still use.
  std::vector<void*> retired_;
  bool has_freed_ = false;
  std::shared_ptr<std::byte> reduction_workspace_;
  std::map<const std::string*, std::shared_ptr<std::byte>> trip_counts_;
};

}  // namespace pirogue::cuda
