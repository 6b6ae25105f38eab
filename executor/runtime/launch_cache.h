#pragma once

#include <list>
#include <map>
#include <memory>

#include "kernels/kernel.h"

namespace pirogue {

/// What a kernel stands for, however it goes about it.
struct Work {
  /// A product counts a multiplication and an addition for each term, and an element-wise op one for each element.
  double operations = 0;
  /// Of its inputs and its outputs.
  double bytes = 0;
};

/// An instruction made ready for one set of input shapes.
struct Prepared {
  /// The instruction's number, each input's rank and sizes, and any elements that shapes depend on.
  Ints key;
  std::vector<Shape> output_shapes;
  std::vector<size_t> output_bytes;
  Launch launch;
  Work work;
  mutable bool has_run = false;
};

/// What one frame has prepared, up to a limit in bytes and one in number. The least recently used goes first.
class LaunchCache {
 public:
  /// For a program of so many instructions.
  explicit LaunchCache(size_t limit, size_t instructions = 0);

  std::shared_ptr<Prepared> find(const Ints& key);
  void add(const std::shared_ptr<Prepared>& prepared);
  size_t bytes() const { return bytes_; }

 private:
  using Recency = std::list<std::shared_ptr<Prepared>>;

  size_t limit_, most_kept_, bytes_ = 0;
  Recency by_recency_;  // newest first
  std::map<Ints, Recency::iterator> by_key_;
};

}  // namespace pirogue
