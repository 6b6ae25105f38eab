#pragma once

#include "executor/runtime/kernel_inputs.h"

namespace pirogue {

/// A `kernel.call`, or a view. It works out its results' shapes by the ops' own inference, which also checks the
/// inputs.
class KernelInstruction : public Instruction {
 public:
  KernelInstruction(const Operation& op, FrameLayout& layout);

  /// Does all but call the kernel: gives the results their shapes and memory, and fills in `space`.
  const Prepared& bind(Frame& frame, CallSpace& space) const;
  static void launch(const Prepared& prepared, CallSpace& space);

 private:
  struct Output {
    size_t slot, buffer;
  };

  void run(Frame& frame) const override;
  void prepare(const Frame& frame, Prepared& prepared) const;

  const KernelRegistry& registry_;
  Site site_;
  bool keeps_memory_, runs_on_device_;
  std::vector<bool> is_on_device_;  // for each input
  KernelInputs inputs_;
  std::vector<Output> outputs_;
  Kernel kernel_;  // null for a view
};

}  // namespace pirogue
