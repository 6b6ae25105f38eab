#include <algorithm>

#include "dialects/attributes.h"
#include "dialects/tensor/window.h"
#include "kernels/onednn/geometry.h"
#include "kernels/onednn/kernels.h"
#include "kernels/onednn/packed_weights.h"

namespace pirogue::onednn {
namespace {

/// The convolution that a gradient belongs to. A transposed one is that run backwards, from `result` to `source`.
struct ForwardConvolution {
  ForwardConvolution(const Operation& op, const Signature& signature, const Shape& filter_sizes)
      : is_backwards(tensor::is_transposed(op)), stored(signature.output_dtype()), g(geometry_of(op, signature)) {
    const DType dtype = primitive_dtype(stored);
    source = channels_last(is_backwards ? g.result : g.source, dtype);
    result = channels_last(is_backwards ? g.source : g.result, dtype);
    filter = stored_filter(filter_sizes, op.attr(kGroupsAttr), false, dtype);
    any_filter = any_layout(filter.get_dims(), dtype);
  }

  dnnl::convolution_forward::primitive_desc forward(dnnl::prop_kind kind) const {
    return {cpu_engine(),
            kind,
            dnnl::algorithm::convolution_direct,
            source,
            any_filter,
            result,
            g.strides,
            g.gaps,
            g.pad_before,
            g.pad_after,
            base_attributes()};
  }

  template <class Primitive>
  Primitive::primitive_desc backward() const {
    const auto hint = forward(dnnl::prop_kind::forward_training);
    typename Primitive::primitive_desc desc(cpu_engine(), dnnl::algorithm::convolution_direct, source, any_filter,
                                            result, g.strides, g.gaps, g.pad_before, g.pad_after, hint,
                                            base_attributes());
    while (may_overrun(desc) && desc.next_impl()) continue;
    return desc;
  }

  /// oneDNN's 1x1 kernels gather a strided image, and overrun its buffer if its channels do not fill a vector.
  bool may_overrun(const dnnl::primitive_desc& desc) const {
    constexpr int64_t kWidestVector = 16;
    return std::ranges::max(g.strides) > 1 && source.get_dims()[1] % kWidestVector != 0 &&
           std::string_view(desc.impl_info_str()).find("1x1") != std::string_view::npos;
  }

  bool is_backwards;
  DType stored;
  Geometry g;
  Desc source, result, filter, any_filter;
};

Launch input_gradient(const ForwardConvolution& conv, PackedWeights& filter) {
  const auto desc = conv.is_backwards ? dnnl::primitive_desc(conv.forward(dnnl::prop_kind::forward_inference))
                                      : dnnl::primitive_desc(conv.backward<dnnl::convolution_backward_data>());
  BoundPrimitive primitive(desc, conv.stored);
  if (conv.is_backwards) {
    primitive.input(DNNL_ARG_SRC, conv.source, 0).output(DNNL_ARG_DST, conv.result);
  } else {
    primitive.input(DNNL_ARG_DIFF_DST, conv.result, 0).output(DNNL_ARG_DIFF_SRC, conv.source);
  }
  filter.bind(primitive, conv.filter, desc.weights_desc(0));
  return std::move(primitive).into_launch();
}

Launch filter_gradient(const ForwardConvolution& conv) {
  const auto desc = conv.backward<dnnl::convolution_backward_weights>();
  BoundPrimitive primitive(desc, conv.stored);
  primitive.input(DNNL_ARG_SRC, conv.source, conv.is_backwards ? 0 : 1)
      .input(DNNL_ARG_DIFF_DST, conv.result, conv.is_backwards ? 1 : 0)
      .reordered_output(DNNL_ARG_DIFF_WEIGHTS, desc.diff_weights_desc(), conv.filter);
  return std::move(primitive).into_launch();
}

}  // namespace

Kernel compile_input_gradient(const Site& site) {
  return declining_unsupported(
      [&op = site.root(), filter = std::make_shared<PackedWeights>(site.inputs[1])](const Signature& s) {
        return input_gradient(ForwardConvolution(op, s, s.input_shape(1)), *filter);
      });
}

Kernel compile_filter_gradient(const Site& site) {
  return declining_unsupported(
      [&op = site.root()](const Signature& s) { return filter_gradient(ForwardConvolution(op, s, s.output_shape())); });
}

}  // namespace pirogue::onednn
