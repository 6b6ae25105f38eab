#include "dialects/expr/scalar.h"

#include "dialects/expr/expr.h"
#include "dialects/expr/ops.h"
#include "dialects/expr/statements.h"

namespace pirogue::expr {

Scalar Scalar::constant(double number) const {
  return {*builder_,
          splat(*builder_, expr::constant(*builder_, Tensor::of_floats(dtype(), {}, {number})), lanes_of(value_))};
}

Scalar Scalar::cast(DType to) const {
  return to == dtype() ? *this : Scalar(*builder_, (*builder_)(kCastOp, {value_}, {{kToAttr, to}}));
}

Scalar Scalar::bitcast(DType to) const { return {*builder_, (*builder_)(kBitcastOp, {value_}, {{kToAttr, to}})}; }

Scalar Scalar::apply(std::string_view name, std::initializer_list<Scalar> operands) {
  const Scalar* model = operands.begin();
  for (const Scalar& operand : operands) {
    if (operand.value_) model = &operand;
  }
  Values values;
  for (const Scalar& operand : operands) values.push_back(operand.like(*model).value_);
  return {*model->builder_, (*model->builder_)(name, values)};
}

}  // namespace pirogue::expr
