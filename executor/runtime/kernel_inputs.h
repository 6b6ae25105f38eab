#pragma once

#include "executor/runtime/instruction.h"

namespace pirogue {

/// The inputs of one kernel in a frame, and what has been prepared for their shapes.
class KernelInputs {
 public:
  KernelInputs(const Site& site, FrameLayout& layout);

  bool are_all_set(const Frame& frame) const;
  /// Real types, with the elements of those inputs that shapes depend on.
  std::vector<Facts> facts(const Frame& frame) const;
  /// Fills the inputs of `space`, and empties its outputs.
  void start_call(const Frame& frame, CallSpace& space) const;

  /// Calls `prepare` to fill in a `Prepared` once for each set of shapes; after it, a run only compares a few integers.
  template <class Prepare>
  const Prepared& find_or(Frame& frame, const Prepare& prepare) const {
    make_key(frame);
    std::shared_ptr<Prepared>& last = frame.last_prepared[index_];
    if (last && last->key == frame.key) return *last;
    last = frame.cache.find(frame.key);
    if (last) return *last;
    const ForkGuard guard;
    const auto prepared = std::make_shared<Prepared>(Prepared{frame.key});
    prepare(*prepared);
    frame.cache.add(last = prepared);
    return *last;
  }

 private:
  struct Input {
    size_t slot;
    DType dtype;
    bool holds_sizes;
    const Weight* packed;
  };

  void make_key(Frame& frame) const;

  const Operation& root_;
  bool has_shape_key_;
  size_t index_;
  std::vector<Input> inputs_;
};

}  // namespace pirogue
