#include <optional>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/window.h"
#include "kernels/onednn/epilogue.h"
#include "kernels/onednn/geometry.h"
#include "kernels/onednn/kernels.h"
#include "kernels/onednn/packed_weights.h"
#include "kernels/onednn/row_tiles.h"

namespace pirogue::onednn {
namespace {

class Convolution {
 public:
  explicit Convolution(const Site& site)
      : op_(site.root()),
        transposed_(op_.is(tensor::kConvTransposeOp)),
        groups_(op_.attr(kGroupsAttr)),
        stored_(op_.result()->dtype()),
        dtype_(primitive_dtype(stored_)),
        epilogue_(site),
        filter_(site.inputs[1]) {
    const Weight* filter = site.inputs[1]->constant();
    if (filter && filter->size() > 0 && !transposed_ && tensor::keeps_pixels_apart(op_)) {
      tiles_.emplace(dense({filter->shape()[0], filter->shape()[1], 1}, dtype_), stored_, filter_, epilogue_);
    }
  }

  Launch prepare(const Signature& signature) {
    if (!epilogue_.fits(signature)) return {};
    if (tiles_) {
      const Shape shape = signature.output_shape();
      if (Launch launch = tiles_->prepare(element_count(shape) / shape.back()); launch.run) return launch;
    }
    const Dim work =
        op_.def().multiplications(op_, signature.inputs[0].type, signature.inputs[1].type, signature.outputs[0].type);
    std::vector<BoundPrimitive> parts;
    for (const Band& band : bands_of(geometry_of(op_, signature), work.value(), transposed_)) {
      parts.push_back(bind(band, signature.input_shape(1)));
    }
    return in_sequence(std::move(parts));
  }

 private:
  BoundPrimitive bind(const Band& band, const Shape& filter_shape) {
    const Geometry& g = band.geometry;
    const Desc source = channels_last(g.source, dtype_), result = channels_last(g.result, dtype_),
               stored = stored_filter(filter_shape, groups_, transposed_, dtype_);
    const Desc filter = any_layout(stored.get_dims(), dtype_),
               bias = epilogue_.has_bias() ? dense({g.result[1]}) : Desc();
    const auto describe = [&]<class Primitive>(dnnl::algorithm algorithm) -> dnnl::primitive_desc {
      return typename Primitive::primitive_desc(cpu_engine(), dnnl::prop_kind::forward_inference, algorithm, source,
                                                filter, bias, result, g.strides, g.gaps, g.pad_before, g.pad_after,
                                                epilogue_.attributes(result));
    };
    const dnnl::primitive_desc desc =
        transposed_ ? describe.operator()<dnnl::deconvolution_forward>(dnnl::algorithm::deconvolution_direct)
                    : describe.operator()<dnnl::convolution_forward>(dnnl::algorithm::convolution_direct);
    BoundPrimitive primitive(desc, stored_);
    primitive.input(DNNL_ARG_SRC, source, 0, band.source_start).output(DNNL_ARG_DST, result, band.result_start);
    filter_.bind(primitive, stored, desc.weights_desc(0));
    epilogue_.bind(primitive, bias, result, band.result_start);
    return primitive;
  }

  const Operation& op_;
  bool transposed_;
  int64_t groups_;
  DType stored_, dtype_;
  Epilogue epilogue_;
  PackedWeights filter_;
  std::optional<RowTiles> tiles_;
};

}  // namespace

Kernel compile_convolution(const Site& site) {
  return declining_unsupported(
      [convolution = std::make_shared<Convolution>(site)](const Signature& s) { return convolution->prepare(s); });
}

}  // namespace pirogue::onednn
