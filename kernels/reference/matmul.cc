#include "dialects/tensor/matmul.h"

#include "dialects/tensor/ops.h"
#include "kernels/reference/kernels.h"

namespace pirogue::reference {
namespace {

template <class Wide>
void multiply(const tensor::MatmulShape& shape, const Signature& s, const Call& call) {
  using Wrapping = std::conditional_t<std::is_integral_v<Wide>, uint64_t, Wide>;
  const int64_t rows = shape.rows.value(), depth = shape.depth.value(), columns = shape.columns.value();
  Shape batch = *constant_values(shape.batch);
  const LoopNest batches(batch, {broadcast_strides(*constant_values(shape.left_batch), batch),
                                 broadcast_strides(*constant_values(shape.right_batch), batch)});
  const Array<Wide> lefts = widened<Wide>(s, call, 0), rights = widened<Wide>(s, call, 1),
                    result(element_count(s.output_shape()));
  for (int64_t item = 0; item < element_count(batch); ++item) {
    const auto matrix = [&](size_t operand) {
      return batches.row_offset(operand, item / batches.columns()) +
             item % batches.columns() * batches.column_stride(operand);
    };
    const Wide *left = lefts.data() + matrix(0) * rows * depth, *right = rights.data() + matrix(1) * depth * columns;
    for (int64_t i = 0; i < rows; ++i) {
      poll_limits();
      for (int64_t j = 0; j < columns; ++j) {
        Wrapping sum = 0;
        for (int64_t k = 0; k < depth; ++k) {
          sum += Wrapping(left[shape.left_transposed ? k * rows + i : i * depth + k]) *
                 Wrapping(right[shape.right_transposed ? j * depth + k : k * columns + j]);
        }
        result[(item * rows + i) * columns + j] = static_cast<Wide>(sum);
      }
    }
  }
  store_result(s, call, result);
}

Run matmul(const Operation& op, const Signature& s) {
  return [s, shape = tensor::matmul_shape(op, s.inputs[0].type, s.inputs[1].type)](const Call& call) {
    is_float(s.output_dtype()) ? multiply<double>(shape, s, call) : multiply<int64_t>(shape, s, call);
  };
}

}  // namespace

Kernels matmul_kernels() { return {plain<matmul>(tensor::kMatmulOp)}; }

}  // namespace pirogue::reference
