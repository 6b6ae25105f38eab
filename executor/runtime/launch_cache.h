#pragma once

#include <list>
#include <map>
#include <memory>

#include "executor/runtime/shape_function.h"
#include "kernels/launch.h"

namespace pirogue::runtime {

/// A kernel made ready for one set of input shapes.
struct Prepared {
  /// The thunk's id, each input's rank and sizes, and any elements that shapes depend on.
  Ints key;
  /// As `KernelCall::registers` lists them.
  std::vector<Shaped> values;
  std::vector<size_t> output_bytes;
  Launch launch;
  mutable bool has_run = false;
};

/// What one frame has prepared, up to a limit in bytes and one in number. The least recently used goes first.
class LaunchCache {
 public:
  /// For a program of so many thunks.
  explicit LaunchCache(size_t limit, size_t thunks = 0);

  std::shared_ptr<Prepared> find(const Ints& key);
  void add(const std::shared_ptr<Prepared>& prepared);
  size_t bytes() const { return bytes_; }

 private:
  using Recency = std::list<std::shared_ptr<Prepared>>;

  size_t limit_, max_entries_, bytes_ = 0;
  Recency by_recency_;  // newest first
  std::map<Ints, Recency::iterator> by_key_;
};

}  // namespace pirogue::runtime
