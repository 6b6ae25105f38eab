// Ops that are one primitive on one tensor, with nothing fused in.

#include "kernels/loop_nest.h"
#include "kernels/onednn/kernels.h"
#include "kernels/onednn/primitive.h"

namespace pirogue::onednn {

Kernel compile_softmax(const Site& site) {
  return declining_the_rest([axis = site.root().attr("axis").as_int()](const Signature& signature) {
    const Shape shape = signature.input_shape(0);
    const size_t place = signature.inputs[0].type.axis(axis);
    Shape sizes = {element_count(std::span(shape).first(place)), shape[place]};
    if (const int64_t inner = element_count(std::span(shape).subspan(place + 1)); inner > 1) sizes.push_back(inner);
    const Desc x = dense(sizes);
    BoundPrimitive primitive(dnnl::softmax_forward::primitive_desc(cpu_engine(), dnnl::prop_kind::forward_inference,
                                                                   dnnl::algorithm::softmax_accurate, x, x, 1,
                                                                   base_attributes()));
    primitive.input(DNNL_ARG_SRC, x, 0).output(DNNL_ARG_DST, x);
    return std::move(primitive).into_launch();
  });
}

Kernel compile_layer_norm(const Site& site) {
  return declining_the_rest(
      [epsilon = static_cast<float>(site.root().attr("epsilon").as_float())](const Signature& signature) {
        const Shape shape = signature.input_shape(0);
        const Desc x = dense({element_count(shape) / shape.back(), shape.back()}), parameter = dense({shape.back()});
        const auto flags = dnnl::normalization_flags::use_scale | dnnl::normalization_flags::use_shift;
        BoundPrimitive primitive(dnnl::layer_normalization_forward::primitive_desc(
            cpu_engine(), dnnl::prop_kind::forward_inference, x, x, epsilon, flags, base_attributes()));
        primitive.input(DNNL_ARG_SRC, x, 0)
            .input(DNNL_ARG_SCALE, parameter, 1)
            .input(DNNL_ARG_SHIFT, parameter, 2)
            .output(DNNL_ARG_DST, x);
        return std::move(primitive).into_launch();
      });
}

Kernel compile_transpose(const Site& site) {
  return declining_the_rest([perm = site.root().attr("perm").as_ints()](const Signature& signature) -> Launch {
    if (perm.empty()) return {};
    const Shape shape = signature.output_shape();
    const Ints strides = dense_strides(signature.input_shape(0));
    Ints permuted;
    for (const int64_t axis : perm) permuted.push_back(strides[axis]);
    const Desc from = strided(shape, permuted), to = dense(shape);
    BoundPrimitive primitive(dnnl::reorder::primitive_desc(cpu_engine(), from, cpu_engine(), to, base_attributes()));
    primitive.input(DNNL_ARG_FROM, from, 0).output(DNNL_ARG_TO, to);
    return std::move(primitive).into_launch();
  });
}

}  // namespace pirogue::onednn
