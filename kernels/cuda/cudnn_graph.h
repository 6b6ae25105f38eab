#pragma once

#include <cudnn_graph.h>

#include "kernels/cuda/queue.h"

namespace pirogue::cuda {

/// For 2 or 3 spatial axes.
struct ConvolutionParams {
  Ints strides, dilations, pads_before, pads_after;
};

struct CudnnPlan {
  /// Null if no engine fits. Its arguments are the non-virtual tensors in creation order, then the workspace.
  std::shared_ptr<const Task> task;
  size_t workspace_bytes = 0;
};

/// A cuDNN operation graph that computes in f32. Shapes are [N, C, spatial...], stored channels-last.
class CudnnGraph {
 public:
  using Descriptor = std::shared_ptr<void>;

  CudnnGraph(Queue& queue, DType dtype);

  Descriptor memory_tensor(const Shape& shape);
  /// An intermediate value, which is never written to memory.
  Descriptor virtual_tensor(const Shape& shape);

  void forward(const ConvolutionParams& params, const Descriptor& x, const Descriptor& filter, const Descriptor& y);
  /// Backward data: from `y` to `x`.
  void backward_data(const ConvolutionParams& params, const Descriptor& y, const Descriptor& filter,
                     const Descriptor& x);
  /// Backward filter.
  void backward_filter(const ConvolutionParams& params, const Descriptor& x, const Descriptor& y,
                       const Descriptor& filter);
  /// `x + scale * other`.
  void add(const Descriptor& x, const Descriptor& other, float scale, const Descriptor& y);

  /// The heuristics' first plan that is exact, deterministic and precompiled. There is no autotuning.
  CudnnPlan plan(bool allows_tf32) const;

 private:
  Descriptor tensor(const Shape& shape, DType dtype, int64_t id, bool is_virtual);
  Descriptor keep(Descriptor descriptor) { return kept_.emplace_back(std::move(descriptor)); }
  Descriptor convolution(const ConvolutionParams& params);
  Descriptor pointwise(cudnnPointwiseMode_t function);

  std::shared_ptr<cudnnContext> handle_;
  DType dtype_;
  int64_t memory_count_ = 0, virtual_count_ = 0;
  std::vector<Descriptor> operations_, kept_;
};

/// cuDNN does not support the graph.
class Unsupported : public Error {
 public:
  using Error::Error;
};

/// Calls `make`, and returns an empty plan if it throws `Unsupported`.
CudnnPlan unless_unsupported(const std::function<CudnnPlan()>& make);

}  // namespace pirogue::cuda
