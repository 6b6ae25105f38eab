#pragma once

#include <cudnn_graph.h>

#include "kernels/cuda/queue.h"

namespace pirogue::cuda {

/// How a convolution slides, for 2 or 3 spatial axes.
struct Sliding {
  Ints strides, dilations, pads_before, pads_after;
};

struct CudnnPlan {
  /// Null if there is none. Its words are the address of each stored tensor, in the order of their making, and then
  /// that of the workspace.
  std::shared_ptr<const Task> task;
  size_t workspace_bytes = 0;
};

/// A graph of cuDNN's operations, which compute in f32. Shapes are [N, C, spatial...], and are stored with C last.
class CudnnGraph {
 public:
  using Descriptor = std::shared_ptr<void>;

  CudnnGraph(Queue& queue, DType dtype);

  Descriptor stored(const Shape& shape);
  /// What passes from one operation to the next.
  Descriptor inner(const Shape& shape);

  void convolve(const Sliding& sliding, const Descriptor& x, const Descriptor& filter, const Descriptor& y);
  /// The gradient of that: from `y` to `x`.
  void convolve_transposed(const Sliding& sliding, const Descriptor& y, const Descriptor& filter, const Descriptor& x);
  /// Its gradient for the filter.
  void correlate(const Sliding& sliding, const Descriptor& x, const Descriptor& y, const Descriptor& filter);
  /// `x + scale * other`.
  void add(const Descriptor& x, const Descriptor& other, float scale, const Descriptor& y);

  /// The first plan that the heuristics offer which is exact, repeatable, and needs no compiling. Nothing is timed.
  CudnnPlan plan(bool allows_tf32) const;

 private:
  Descriptor tensor(const Shape& shape, DType dtype, int64_t id, bool is_virtual);
  Descriptor keep(Descriptor descriptor) { return kept_.emplace_back(std::move(descriptor)); }
  Descriptor convolution(const Sliding& sliding);
  Descriptor pointwise(cudnnPointwiseMode_t function);

  std::shared_ptr<cudnnContext> handle_;
  DType dtype_;
  int64_t stored_count_ = 0, inner_count_ = 0;
  std::vector<Descriptor> operations_, kept_;
};

/// What cuDNN throws for a graph that it cannot describe.
class Unsupported : public Error {
 public:
  using Error::Error;
};

/// No plan where cuDNN says that it has none.
CudnnPlan unless_unsupported(const std::function<CudnnPlan()>& make);

}  // namespace pirogue::cuda
