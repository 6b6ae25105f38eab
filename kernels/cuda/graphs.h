#pragma once

#include <functional>
#include <list>
#include <unordered_map>

#include "kernels/cuda/arguments.h"
#include "kernels/cuda/command.h"

namespace pirogue::cuda {

/// The arguments of a branch (two regions) or a loop (one region).
struct Flow {
  ConditionArguments at_entry, after_trip;
};

/// Launches commands without a graph. At each branch and loop iteration, it calls `wait` and reads the condition.
void launch_directly(const Commands& commands, cudaStream_t stream, const std::function<void()>& wait);

/// A sequence of commands, and the CUDA graph captured from it.
struct Batch {
  Commands commands;
  /// Null if the commands are launched directly.
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph;
};

/// An LRU cache of one stream's graphs.
class GraphCache {
 public:
  /// Returns the cached batch for `commands`, or a new one. A batch is captured the second time it is seen, since a
  /// one-off shape would not repay the capture; a batch with a loop is captured at once.
  std::shared_ptr<const Batch> batch_of(Commands commands);
  void clear() { *this = {}; }

 private:
  using Recency = std::list<std::pair<size_t, std::shared_ptr<const Batch>>>;

  bool should_capture(size_t hash);
  void add(size_t hash, const std::shared_ptr<const Batch>& batch);

  std::unordered_map<size_t, int> times_seen_;
  Recency by_recency_;  // newest first
  std::unordered_map<size_t, Recency::iterator> by_hash_;
  size_t cost_ = 0;
  bool is_full_ = false;
};

bool has_loop(const Commands& commands);

}  // namespace pirogue::cuda
