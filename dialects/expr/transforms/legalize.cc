#include "dialects/expr/transforms/legalize.h"

#include "dialects/expr/expr.h"
#include "dialects/expr/halves.h"
#include "dialects/expr/ops.h"
#include "dialects/expr/scalar.h"
#include "dialects/expr/transforms/simplify.h"
#include "pir/rewriter.h"

namespace pirogue::expr {
namespace {

// By squaring, with a step for each bit, so that every lane does the same.
Scalar integer_power(Scalar base, Scalar exponent) {
  const Scalar zero = base.constant(0), one = base.constant(1);
  Scalar result = one, square = base, rest = exponent;
  for (size_t bit = 0; bit < 8 * size_of(base.dtype()); ++bit) {
    result = select((rest & one) == one, result * square, result);
    square = square * square;
    rest = rest >> one;
  }
  return is_signed(base.dtype()) ? select((exponent < zero) & (abs(base) != one), zero, result) : result;
}

// Targets convert through i64, which holds only the lower half of u64.
Scalar as_u64(Scalar x) {
  constexpr double kHalf = 0x1p63;
  const auto through_i64 = [](Scalar real) { return real.cast(DType::I64).cast(DType::U64); };
  return select(x >= kHalf, through_i64(x - kHalf) + kHalf, through_i64(x));
}

bool expand_integer_op(Rewriter& b, const Operation& op) {
  if (op.is(kPowOp) && !is_float(op.result()->dtype())) {
    return b.replace(integer_power({b, op.operand(0)}, {b, op.operand(1)}).value());
  }
  return op.is(kCastOp) && is_float(op.operand(0)->dtype()) && op.result()->dtype() == DType::U64 &&
         b.replace(as_u64(Scalar(b, op.operand(0)).widened()).value());
}

}  // namespace

void legalize(Block& block, bool may_use_f64) {
  rewrite(block, [=](Rewriter& b, const Operation& op) {
    if (expand_integer_op(b, op)) return true;
    if (op.def().dialect() != "expr" || !op.def().details || !meaning_of(op)->is_in_libm) return false;
    const bool is_f32 = op.result()->dtype() == DType::F32;
    const bool needs_f64 = op.is(kSinOp) || op.is(kCosOp);
    if (is_f32 && op.def().expand && (may_use_f64 || !needs_f64)) return b.replace(op.def().expand(b, op));
    return b.replace(
        b(kCallOp, op.operands(), {{kCalleeAttr, fmt::format("{}{}", op.def().short_name(), is_f32 ? "f" : "")}}));
  });
  tidy(block);
}

void expand_integer_ops(Block& block) { rewrite(block, expand_integer_op); }

void expand_half_casts(Block& block, std::optional<DType> native) {
  rewrite(block, [&](Rewriter& b, const Operation& op) {
    if (!op.is(kCastOp)) return false;
    const DType from = op.operand(0)->dtype(), to = op.result()->dtype();
    return (is_half(from) || is_half(to)) && from != native && to != native &&
           b.replace(convert_half({b, op.operand(0)}, to).value());
  });
  tidy(block);
}

}  // namespace pirogue::expr
