#include "dialects/tensor/transforms/gather_one_hots.h"

#include <algorithm>
#include <cmath>

#include "dialects/tensor/op_views.h"
#include "dialects/tensor/term.h"
#include "pir/match.h"
#include "pir/rewriter.h"
#include "support/magnitude.h"

namespace pirogue::tensor {
namespace {

using namespace match;

struct OneHot {
  Value* indices;
  int64_t depth;
  /// The indices are compared with 0, 1, ..., and so end in an axis of size 1.
  bool is_comparison;
  /// An index out of range gives zeros, and no error.
  bool is_lenient;
};

std::optional<OneHot> match_one_hot(Value* x) {
  if (!x->type().has_rank() || x->type().rank() == 0 || !x->type().dim(-1).is_constant()) return {};
  const int64_t depth = x->type().dim(-1).value();
  if (depth == 0) return {};
  while (const Operation* cast = x->producer(kCastOp)) x = cast->operand(0);
  // As ONNX's OneHot is read.
  if (const Operation* select = x->producer(kSelectOp);
      select && select->operand(0)->type() == x->type().with_dtype(DType::Bool) &&
      constant_number(select->operand(1)) == 1 && constant_number(select->operand(2)) == 0) {
    x = select->operand(0);
  }
  if (const Operation* op = x->producer(kOneHotOp)) return OneHot{op->operand(0), depth, false, op->attr(kLenientAttr)};
  const auto is_column = [&](const Value* i) {
    return is_integer(i->dtype()) && i->type().has_rank() && i->type().rank() == x->type().rank() &&
           i->type().dim(-1) == 1;
  };
  const auto is_iota = [&](const Value* value) {
    const Weight* row = value->constant();
    return row && is_integer(row->dtype()) && row->size() == depth && value->type().rank() > 0 &&
           row->shape().back() == depth && row->load().ints() == iota(0, depth);
  };
  Value* indices = nullptr;
  if (!commutative(kEqualOp, capture(indices, is_column), is_iota)(x)) return {};
  return OneHot{indices, depth, true, true};
}

Term gathered_rows(const Term& table, const OneHot& one_hot) {
  const Term given = table.with(one_hot.indices);
  if (!one_hot.is_lenient) return table.take(given);
  const Term column = (one_hot.is_comparison ? given : given.unsqueeze({-1})).cast(DType::I64);
  const Term nearest = clamp(column, 0, one_hot.depth - 1);
  return select(nearest == column, table.take(nearest.squeeze({-1})), 0);
}

bool is_finite(const Weight& weight) {
  const Tensor tensor = weight.load();
  if (tensor.dtype() == DType::F64) {
    return std::isfinite(largest_magnitude(reinterpret_cast<const double*>(tensor.data()), tensor.size()));
  }
  return !is_float(tensor.dtype()) || are_all_finite(tensor.dtype(), tensor.data(), tensor.size());
}

/// The constant of a matmul as [K, N].
std::optional<Term> finite_weights(Builder& b, MatmulOp matmul) {
  const Weight* weight = matmul.right()->constant();
  if (!weight || weight->shape().size() != 2 || matmul.transpose_left() || !is_finite(*weight)) return {};
  const Term stored(b, matmul.right());
  return matmul.transpose_right() ? stored.transpose({1, 0}) : stored;
}

bool gather_whole(Rewriter& b, MatmulOp matmul) {
  const auto one_hot = match_one_hot(matmul.left());
  const auto weights = one_hot ? finite_weights(b, matmul) : std::nullopt;
  return weights && b.replace(Values{gathered_rows(*weights, *one_hot)});
}

/// As in a recurrent decoder, whose cell reads a context and the last token.
bool gather_part(Rewriter& b, MatmulOp product) {
  const auto concat = ConcatOp::producer_of(product.left());
  // A half type would round the partial sum.
  if (!concat || concat.parts().size() != 2 || !concat.result()->sole_user() || is_half(concat.result()->dtype())) {
    return false;
  }
  const size_t side = match_one_hot(concat.parts()[0]) ? 0 : 1;
  const auto one_hot = match_one_hot(concat.parts()[side]);
  Term dense(b, concat.parts()[1 - side]);
  if (!one_hot || !dense.type().has_rank() || dense.type().axis(concat.axis()) != dense.rank() - 1 ||
      !dense.type().dim(-1).is_constant()) {
    return false;
  }
  const int64_t width = dense.type().dim(-1).value();
  // The sum must not broadcast where the concatenation would have failed. Between matrices, a reshape checks that.
  Dims dims = concat.parts()[side]->type().dims();
  dims.back() = width;
  const bool is_alike = provably_same_shape(dense.type(), dense.type().with_dims(dims));
  const auto shape = dense.rank() == 2 ? constant_values(dims) : std::nullopt;
  const auto weights =
      width > 0 && (is_alike || (shape && (*shape)[0] > 0)) ? finite_weights(b, product) : std::nullopt;
  if (!weights) return false;
  if (!is_alike) dense = dense.reshape({dense.integers(*shape)});
  const int64_t cut = side == 0 ? one_hot->depth : width;
  const Terms rows = {weights->slice(0, 0, cut), weights->slice(0, cut, width + one_hot->depth)};
  return b.replace(Values{matmul(dense, rows[1 - side]) + gathered_rows(rows[side], *one_hot)});
}

}  // namespace

void gather_one_hots(Program& program) { apply_patterns(program.body(), {gather_whole, gather_part}); }

}  // namespace pirogue::tensor
