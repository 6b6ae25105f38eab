#include <algorithm>

#include "dialects/tensor/ops.h"
#include "kernels/onednn/geometry.h"
#include "kernels/onednn/kernels.h"
#include "support/magnitude.h"

namespace pirogue::onednn {
namespace {

using enum dnnl::algorithm;

/// oneDNN sums a window in one accumulator, which loses precision.
constexpr int64_t kMaxTermsOfMean = 4096;

dnnl::algorithm algorithm_of(const Operation& op) {
  if (op.attr(kKindAttr) == Reduction::Max) return pooling_max;
  return op.attr(kCountPadsAttr) ? pooling_avg_include_padding : pooling_avg_exclude_padding;
}

dnnl::pooling_forward::primitive_desc forward(const Geometry& g, dnnl::algorithm algorithm, dnnl::prop_kind kind,
                                              DType dtype) {
  return {cpu_engine(),
          kind,
          algorithm,
          channels_last(g.source, dtype),
          channels_last(g.result, dtype),
          g.strides,
          g.kernel,
          g.gaps,
          g.pad_before,
          g.pad_after,
          base_attributes()};
}

Launch pooling(const Geometry& g, dnnl::algorithm algorithm, DType stored) {
  const auto desc = forward(g, algorithm, dnnl::prop_kind::forward_inference, primitive_dtype(stored));
  BoundPrimitive primitive(desc, stored);
  primitive.input(DNNL_ARG_SRC, desc.src_desc(), 0).output(DNNL_ARG_DST, desc.dst_desc());
  return std::move(primitive).into_launch();
}

/// In f32, since windows that overlap add to their pixels one by one.
Launch pooling_gradient(const Geometry& g, dnnl::algorithm algorithm, DType stored) {
  const auto ahead = forward(g, algorithm, dnnl::prop_kind::forward_training, DType::F32);
  const Desc source = ahead.src_desc(), result = ahead.dst_desc();
  BoundPrimitive primitive(
      dnnl::pooling_backward::primitive_desc(cpu_engine(), algorithm, source, result, g.strides, g.kernel, g.gaps,
                                             g.pad_before, g.pad_after, ahead, base_attributes()),
      stored);
  primitive.input(DNNL_ARG_DIFF_DST, result, 0).output(DNNL_ARG_DIFF_SRC, source);
  if (algorithm == pooling_max) {
    // The workspace, which holds each maximum's index, comes from pooling again.
    BoundPrimitive again(ahead, stored);
    again.input(DNNL_ARG_SRC, source, 1).discarded(DNNL_ARG_DST, result);
    primitive.computed_input(DNNL_ARG_WORKSPACE, ahead.workspace_desc(), std::move(again), DNNL_ARG_WORKSPACE);
  }
  return std::move(primitive).into_launch();
}

}  // namespace

// oneDNN would also count the padding that rounding up adds for the last window.
std::vector<Operation*> claim_pool(Operation& root) {
  if (root.attr(kCountPadsAttr) && root.attr(kRoundUpAttr)) return {};
  return {&root};
}

Kernel compile_pool(const Site& site) {
  return declining_unsupported([&op = site.root()](const Signature& signature) -> Launch {
    const Geometry g = geometry_of(op, signature);
    const bool count_pads = op.attr(kCountPadsAttr);
    for (size_t i = 0; i < g.kernel.size(); ++i) {
      const bool may_miss_input = std::max(g.pad_before[i], g.pad_after[i]) >= g.kernel[i];
      if (may_miss_input || (count_pads && g.source[i + 2] < g.kernel[i])) return {};
    }
    const bool is_gradient = op.is(tensor::kPoolGradientOp), is_max = algorithm_of(op) == pooling_max;
    if (!is_gradient && !is_max && element_count(g.kernel) > kMaxTermsOfMean) return {};
    const DType dtype = signature.output_dtype();
    Launch launch = (is_gradient ? pooling_gradient : pooling)(g, algorithm_of(op), dtype);
    if (!is_max) return launch;
    // oneDNN's max starts from the lowest finite number, and ignores NaN.
    launch.is_right = [=, count = element_count(g.source)](const Call& call) {
      return are_all_finite(dtype, call.inputs[is_gradient], count);
    };
    return launch;
  });
}

}  // namespace pirogue::onednn
