// Reductions and matmuls of small tensors.

#include <algorithm>

#include "dialects/tensor/matmul.h"
#include "dialects/tensor/ops.h"
#include "kernels/llvm/fusion/small_ops.h"
#include "kernels/llvm/jit/jit.h"
#include "kernels/llvm/jit/loops.h"
#include "kernels/loop_nest.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

/// Past this, a matmul is better off on several threads.
constexpr int64_t kMaxMultiplications = 1 << 16;
/// Vector sums that must be under way at once to keep a core's multipliers busy.
constexpr int64_t kSumsInFlight = 8;
constexpr int64_t kUnrolled = 4;

// A NaN wins every comparison.
llvm::Value* combine(llvm::IRBuilder<>& b, Reduction kind, DType dtype, llvm::Value* x, llvm::Value* y) {
  namespace id = llvm::Intrinsic;
  if (kind == Reduction::Prod) return is_float(dtype) ? b.CreateFMul(x, y) : b.CreateMul(x, y);
  if (kind != Reduction::Min && kind != Reduction::Max) return is_float(dtype) ? b.CreateFAdd(x, y) : b.CreateAdd(x, y);
  const bool is_max = kind == Reduction::Max;
  if (!is_float(dtype)) {
    return b.CreateBinaryIntrinsic(is_signed(dtype) ? (is_max ? id::smax : id::smin) : (is_max ? id::umax : id::umin),
                                   x, y);
  }
  return b.CreateSelect(b.CreateOr(is_max ? b.CreateFCmpOGT(y, x) : b.CreateFCmpOLT(y, x), b.CreateFCmpUNO(y, y)), y,
                        x);
}

/// Reduces `x` to the shape `to`: with the reduced axes in front, it is folded in half until one layer is left.
llvm::Value* fold(SmallTensors& code, Reduction kind, const Held& x, const Shape& to) {
  const Shape from = x.shape();
  const Ints strides = dense_strides(from);
  Shape sorted;
  Ints sorted_strides;
  for (const bool reduced : {true, false}) {
    for (size_t axis = 0; axis < from.size(); ++axis) {
      if ((from[axis] != to[axis]) != reduced) continue;
      sorted.push_back(from[axis]);
      sorted_strides.push_back(strides[axis]);
    }
  }
  const int64_t width = element_count(to);
  llvm::Value *layers = code.pick(code.vector_of(x), sorted, sorted_strides), *odd = nullptr;
  const auto merge = [&](llvm::Value* a, llvm::Value* b) {
    return a ? combine(code.builder(), kind, x.dtype(), a, b) : b;
  };
  for (int64_t count = x.size() / width; count > 1; count /= 2) {
    const int64_t half = count / 2 * width;
    if (count % 2 == 1) odd = merge(odd, code.pick(layers, {width}, {1}, 2 * half));
    layers = merge(code.pick(layers, {half}, {1}), code.pick(layers, {half}, {1}, half));
  }
  return merge(odd, layers);
}

void reduce(const SmallOp& s) {
  const Reduction kind = s.op.attr(kKindAttr);
  const Held x = s.code.widened(s.operands[0]);
  const bool is_order = kind == Reduction::Min || kind == Reduction::Max;
  if (!is_order && (x.dtype() == DType::Bool || (kind == Reduction::Mean && !is_float(x.dtype())))) {
    throw Declined("a sum of bools or a mean of integers");
  }
  llvm::Value* total = fold(s.code, kind, x, s.results[0].shape());
  const int64_t count = x.size() / s.results[0].size();
  if (kind == Reduction::Mean) {
    total = s.builder().CreateFDiv(total, llvm::ConstantFP::get(total->getType(), static_cast<double>(count)));
  }
  s.results[0].vector = s.code.cast(total, x.dtype(), s.results[0].dtype());
}

// The least place that holds the extreme.
void arg_reduce(const SmallOp& s) {
  llvm::IRBuilder<>& b = s.builder();
  const Held x = s.code.widened(s.operands[0]);
  const Shape shape = x.shape(), reduced = s.results[0].shape();
  llvm::Value* values = s.code.vector_of(x);
  llvm::Value* extreme =
      s.code.pick(fold(s.code, s.op.attr(kKindAttr), x, reduced), shape, broadcast_strides(reduced, shape));
  llvm::Value* holds = is_float(x.dtype())
                           ? b.CreateOr(b.CreateFCmpOEQ(values, extreme), b.CreateFCmpUNO(values, values))
                           : b.CreateICmpEQ(values, extreme);
  Ints along_axis(shape.size());
  along_axis[s.axis()] = 1;
  const Held places = s.code.constant(Tensor::of_ints(DType::I32, shape, offsets_over(shape, along_axis)));
  llvm::Value* candidates =
      b.CreateSelect(holds, places.vector, llvm::ConstantInt::get(places.vector->getType(), kSmall));
  s.results[0].vector = b.CreateZExt(fold(s.code, Reduction::Min, {places.facts, candidates}, reduced),
                                     s.code.vector_type(DType::I64, element_count(reduced)));
}

/// One product of matrices in memory.
class Product {
 public:
  Product(SmallTensors& code, DType dtype, const tensor::MatmulShape& shape)
      : code_(code),
        b_(code.builder()),
        dtype_(dtype),
        wide_(wide(dtype)),
        shape_(shape),
        rows_(shape.rows.value()),
        depth_(shape.depth.value()),
        columns_(shape.columns.value()) {}

  void emit(llvm::Value* left, llvm::Value* right, llvm::Value* result) {
    const bool by_dots = !shape_.left_transposed && (shape_.right_transposed || columns_ == 1);
    if (!by_dots && shape_.right_transposed) throw Declined("both operands are transposed");
    emit_for(b_, b_.getInt64(0), b_.getInt64(rows_), 1, [&](llvm::Value* row) {
      llvm::Value* out = code_.address(dtype_, result, times(row, columns_));
      by_dots ? store_dots(load(depth_, left, times(row, depth_)), right, out) : store(sum_rows(left, row, right), out);
    });
  }

 private:
  llvm::Value* load(int64_t lanes, llvm::Value* memory, llvm::Value* offset) {
    return code_.cast(code_.load(dtype_, lanes, memory, offset), dtype_, wide_);
  }
  void store(llvm::Value* vector, llvm::Value* memory, llvm::Value* offset = nullptr) {
    code_.store(code_.cast(vector, wide_, dtype_), memory, offset);
  }
  llvm::Value* times(llvm::Value* index, int64_t stride) { return b_.CreateMul(index, b_.getInt64(stride)); }

  void store_dots(llvm::Value* left_row, llvm::Value* right, llvm::Value* out) {
    emit_for(b_, b_.getInt64(0), b_.getInt64(columns_), 1, [&](llvm::Value* column) {
      llvm::Value* products = b_.CreateFMul(left_row, load(depth_, right, times(column, depth_)));
      store(fold(code_, Reduction::Sum, {{Type::tensor(wide_, {depth_})}, products}, {1}), out, column);
    });
  }

  /// The rows of `right`, each scaled by one element of a row of `left`.
  llvm::Value* sum_rows(llvm::Value* left, llvm::Value* row, llvm::Value* right) {
    llvm::Type* type = code_.vector_type(wide_, columns_);
    const auto add_row = [&](llvm::Value* sum, llvm::Value* k) {
      llvm::Value* at =
          shape_.left_transposed ? b_.CreateAdd(times(k, rows_), row) : b_.CreateAdd(times(row, depth_), k);
      llvm::Value* scale = code_.pick(load(1, left, at), {columns_}, {0});
      return b_.CreateIntrinsic(type, llvm::Intrinsic::fmuladd,
                                {scale, load(columns_, right, times(k, columns_)), sum});
    };
    const int64_t registers = (columns_ * static_cast<int64_t>(size_of(wide_)) - 1) / vector_bytes() + 1;
    const int64_t ways = std::clamp<int64_t>(kSumsInFlight / registers, 1, depth_);
    const int64_t step = ways * std::min(kUnrolled, depth_ / ways), whole = depth_ / step * step;
    const Carried zeros(ways, llvm::Constant::getNullValue(type));
    const Carried partial =
        emit_for(b_, b_.getInt64(0), b_.getInt64(whole), step, zeros, [&](llvm::Value* k, Carried sums) {
          for (int64_t i = 0; i < step; ++i) sums[i % ways] = add_row(sums[i % ways], b_.CreateAdd(k, b_.getInt64(i)));
          return sums;
        });
    llvm::Value* total = partial[0];
    for (int64_t i = 1; i < ways; ++i) total = b_.CreateFAdd(total, partial[i]);
    for (int64_t k = whole; k < depth_; ++k) total = add_row(total, b_.getInt64(k));
    return total;
  }

  SmallTensors& code_;
  llvm::IRBuilder<>& b_;
  DType dtype_, wide_;
  const tensor::MatmulShape& shape_;
  int64_t rows_, depth_, columns_;
};

void matmul(const SmallOp& s) {
  const Held &left = s.operands[0], &right = s.operands[1];
  const DType dtype = left.dtype();
  tensor::MatmulShape m = tensor::matmul_shape(s.op, left.facts.type, right.facts.type);
  llvm::Value* result = s.code.allocate(dtype, s.results[0].size());
  if (!is_float(dtype) || m.depth == 0 || s.results[0].size() * m.depth.value() > kMaxMultiplications) {
    throw Declined("a matmul is large, empty or of integers");
  }
  if (m.right_batch.empty() && !m.left_transposed) {
    m.rows = m.rows * product(m.batch);
    m.batch = m.left_batch = {};
  }

  const Shape batch = constant_values(m.batch).value();
  const auto items = [&](const Dims& own) {
    return offsets_over(batch, broadcast_strides(constant_values(own).value(), batch));
  };
  const auto matrix = [&](llvm::Value* memory, int64_t item, const Dim& size) {
    return s.code.address(dtype, memory, s.builder().getInt64(item * size.value()));
  };
  const Ints lefts = items(m.left_batch), rights = items(m.right_batch);
  llvm::Value *left_memory = s.code.memory_of(left), *right_memory = s.code.memory_of(right);
  for (int64_t i = 0; i < std::ssize(lefts); ++i) {
    Product(s.code, dtype, m)
        .emit(matrix(left_memory, lefts[i], m.rows * m.depth), matrix(right_memory, rights[i], m.depth * m.columns),
              matrix(result, i, m.rows * m.columns));
  }
  s.results[0].vector = s.code.load(dtype, s.results[0].size(), result);
}

}  // namespace

SmallEmitter find_arithmetic_emitter(std::string_view op) {
  return op == tensor::kReduceOp      ? reduce
         : op == tensor::kArgReduceOp ? arg_reduce
         : op == tensor::kMatmulOp    ? matmul
                                      : nullptr;
}

}  // namespace pirogue::jit
