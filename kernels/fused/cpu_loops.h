#pragma once

#include "kernels/fused/fused_kernel.h"

/// The driver of a fusion's code on the CPU.
namespace pirogue::fused {

/// What the driver must know of how the loops were scheduled. Counts are in terms of `size_symbol`.
struct CpuSchedule {
  /// A loop from 0 to `end` that threads may share, in chunks of `span`.
  struct SharedLoop {
    Dim end;
    int64_t span;
  };
  /// A buffer that each thread has for itself.
  struct Local {
    Dim count;
    size_t element_size;
  };

  std::vector<SharedLoop> shared_loops;
  std::vector<Local> locals;
};

/// What all fusions with the same loops share.
struct CpuCode {
  CpuSchedule schedule;
  LoopFunction function;
};

/// One fusion, compiled for one specialisation.
struct CpuLoops {
  /// As in its `expr::LoopKernel`.
  std::vector<const Value*> tensors;
  std::vector<const Operation*> checks;
  std::vector<expr::LoopKernel::Size> sizes;
  /// A tensor with the shape of the iteration space, and the operations for each of its elements.
  const Value* largest = nullptr;
  int64_t work = 0;
  std::shared_ptr<const CpuCode> code;
};

Piece piece_of(CpuLoops loops);

}  // namespace pirogue::fused
