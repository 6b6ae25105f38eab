#include <algorithm>

#include "dialects/tensor/tensor.h"
#include "kernels/onednn/geometry.h"
#include "kernels/onednn/kernels.h"

namespace pirogue::onednn {
namespace {

Launch pooling(const Geometry& g, bool is_max, bool count_pads, DType stored) {
  const auto algorithm = is_max       ? dnnl::algorithm::pooling_max
                         : count_pads ? dnnl::algorithm::pooling_avg_include_padding
                                      : dnnl::algorithm::pooling_avg_exclude_padding;
  const Desc source = channels_last(g.source, primitive_dtype(stored)),
             result = channels_last(g.result, primitive_dtype(stored));
  BoundPrimitive primitive(
      dnnl::pooling_forward::primitive_desc(cpu_engine(), dnnl::prop_kind::forward_inference, algorithm, source, result,
                                            g.strides, g.kernel, g.gaps, g.pad_before, g.pad_after, base_attributes()),
      stored);
  primitive.input(DNNL_ARG_SRC, source, 0).output(DNNL_ARG_DST, result);
  return std::move(primitive).into_launch();
}

bool is_max(const Operation& op) { return op.attr("kind").as_string() == "max"; }

Ints sorted_axes(const Operation& reduce) {
  Ints axes = tensor::distinct_axes(reduce.operand(0)->type(), reduce.attr("axes").as_ints());
  std::ranges::sort(axes);
  return axes;
}

}  // namespace

// oneDNN would count among the pads those that only make room for a last window.
std::vector<Operation*> claim_pool(Operation& root) {
  if (root.attr("count_pads").as_bool() && root.attr("round_up").as_bool()) return {};
  return {&root};
}

Kernel compile_pool(const Site& site) {
  return declining_the_rest([&op = site.root()](const Signature& signature) -> Launch {
    const Geometry g = geometry_of(op, signature);
    const bool count_pads = op.attr("count_pads").as_bool();
    for (size_t i = 0; i < g.kernel.size(); ++i) {
      const bool may_miss_input = std::max(g.pad_before[i], g.pad_after[i]) >= g.kernel[i];
      if (may_miss_input || (count_pads && g.source[i + 2] < g.kernel[i])) return {};
    }
    return pooling(g, is_max(op), count_pads, signature.output_dtype());
  });
}

// Global pooling: a mean over neighbouring axes, with channels after them to fill the vectors.
std::vector<Operation*> claim_reduce(Operation& root) {
  const Type& x = root.operand(0)->type();
  if (!x.has_rank() || root.attr("kind").as_string() != "mean") return {};
  const Ints axes = sorted_axes(root);
  if (axes.empty() || axes.back() - axes.front() + 1 != std::ssize(axes) || axes.back() == x.rank() - 1) return {};
  return {&root};
}

Kernel compile_reduce(const Site& site) {
  return declining_the_rest([axes = sorted_axes(site.root())](const Signature& signature) {
    const Shape shape = signature.input_shape(0);
    const int64_t images = element_count(std::span(shape).first(axes.front())),
                  channels = element_count(std::span(shape).subspan(axes.back() + 1));
    // As a column of pixels, since oneDNN loops down a window but unrolls across it.
    const int64_t pixels = element_count(shape) / (images * channels);
    return pooling({.source = {images, channels, pixels, 1},
                    .result = {images, channels, 1, 1},
                    .kernel = {pixels, 1},
                    .strides = {1, 1},
                    .pad_before = {0, 0},
                    .pad_after = {0, 0},
                    .gaps = {0, 0}},
                   false, true, DType::F32);
  });
}

}  // namespace pirogue::onednn
