#include "dialects/tensor/matmul.h"

#include <optional>

#include "dialects/attributes.h"
#include "kernels/loop_nest.h"
#include "kernels/onednn/epilogue.h"
#include "kernels/onednn/kernels.h"
#include "kernels/onednn/packed_weights.h"
#include "kernels/onednn/row_tiles.h"

namespace pirogue::onednn {
namespace {

/// A batch of matrices, padded in front to `batch_rank` axes.
Desc matrices(Shape batch, size_t batch_rank, int64_t rows, int64_t columns, bool transposed, DType dtype) {
  batch.insert(batch.begin(), batch_rank - batch.size(), 1);
  batch.insert(batch.end(), {rows, columns});
  Ints strides = dense_strides(batch);
  if (transposed) {
    strides[batch_rank] = 1;
    strides[batch_rank + 1] = rows;
  }
  return strided(batch, strides, dtype);
}

class Matmul {
 public:
  explicit Matmul(const Site& site)
      : op_(site.root()),
        stored_(op_.result()->dtype()),
        dtype_(primitive_dtype(stored_)),
        epilogue_(site),
        right_(site.inputs[1]) {
    const Weight* right = site.inputs[1]->constant();
    if (!right || right->size() == 0 || right->shape().size() != 2 || op_.attr(kTransposeLeftAttr)) return;
    const int64_t first = right->shape()[0], second = right->shape()[1];
    tiles_.emplace(op_.attr(kTransposeRightAttr) ? dense({first, second, 1}, dtype_)
                                                 : strided({second, first, 1}, {1, second, 1}, dtype_),
                   stored_, right_, epilogue_);
  }

  Launch prepare(const Signature& signature) {
    if (!epilogue_.fits(signature)) return {};
    tensor::MatmulShape m = tensor::matmul_shape(op_, signature.inputs[0].type, signature.inputs[1].type);
    // oneDNN's kernels for a small M or N use one accumulator for all of K, which loses precision.
    if (stored_ == DType::F32 && m.depth.value() > tensor::kMaxUnblockedDepth) return {};
    if (m.right_batch.empty() && !m.left_transposed) {
      m.rows = m.rows * product(m.batch);
      m.batch = m.left_batch = {};
    }
    if (Launch launch = tiles_ ? tiles_->prepare(m.rows.value()) : Launch(); launch.run) return launch;

    const auto describe = [&](const Dims& batch, const Dim& rows, const Dim& columns, bool transposed) {
      return matrices(constant_values(batch).value(), m.batch.size(), rows.value(), columns.value(), transposed,
                      dtype_);
    };
    const Desc left = describe(m.left_batch, m.rows, m.depth, m.left_transposed);
    const Desc right = describe(m.right_batch, m.depth, m.columns, m.right_transposed);
    const Desc result = describe(m.batch, m.rows, m.columns, false),
               bias = epilogue_.has_bias() ? matrices({}, m.batch.size(), 1, m.columns.value(), false, DType::F32)
                                           : Desc();
    const bool packs = right_.is_constant() && m.batch.empty();
    const dnnl::matmul::primitive_desc desc(cpu_engine(), left, packs ? any_layout(right.get_dims(), dtype_) : right,
                                            bias, result, epilogue_.attributes(result));
    BoundPrimitive primitive(desc, stored_);
    primitive.input(DNNL_ARG_SRC, left, 0).output(DNNL_ARG_DST, result);
    right_.bind(primitive, right, desc.weights_desc());
    epilogue_.bind(primitive, bias, result);
    return std::move(primitive).into_launch();
  }

 private:
  const Operation& op_;
  DType stored_, dtype_;
  Epilogue epilogue_;
  PackedWeights right_;
  std::optional<RowTiles> tiles_;
};

}  // namespace

Kernel compile_matmul(const Site& site) {
  return declining_unsupported(
      [matmul = std::make_shared<Matmul>(site)](const Signature& s) { return matmul->prepare(s); });
}

}  // namespace pirogue::onednn
