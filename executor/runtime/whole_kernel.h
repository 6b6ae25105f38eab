#pragma once

#include "executor/runtime/kernel_inputs.h"

namespace pirogue {

/// The kernel that a back end makes of a whole branch or loop.
class WholeKernel {
 public:
  /// Null if no back end has claimed `op`.
  static std::unique_ptr<WholeKernel> of(const Operation& op, FrameLayout& layout);
  WholeKernel(const Site& site, FrameLayout& layout);

  /// Gives a branch's results, or takes a loop's arguments to their last values. False, with nothing changed, if the
  /// kernel declines the shapes at hand.
  bool try_run(Frame& frame, int64_t trips_made = 0) const;

 private:
  struct Output {
    size_t slot, buffer, element_size;
  };

  KernelInputs inputs_;
  std::vector<Output> outputs_;
  bool is_loop_;
  Kernel kernel_;
};

}  // namespace pirogue
