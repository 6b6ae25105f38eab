#pragma once

#include "dialects/expr/ops.h"
#include "pir/builder.h"

namespace pirogue::expr {

/// A scalar or a vector with operators, so that formulas read as arithmetic. A plain number takes the dtype of the
/// scalar that it meets.
class Scalar {
 public:
  Scalar(Builder& builder, Value* value) : builder_(&builder), value_(value) {}
  Scalar(double number) : number_(number) {}  // NOLINT(google-explicit-constructor): `x * 0.5`

  Value* value() const { return value_; }
  DType dtype() const { return value_->dtype(); }
  /// A constant of this one's type.
  Scalar constant(double number) const;
  /// Itself, or if it is a plain number, a constant of the type of `model`.
  Scalar like(const Scalar& model) const { return value_ ? *this : model.constant(number_); }
  Scalar cast(DType dtype) const;
  Scalar bitcast(DType dtype) const;
  /// In f32, if it is of a half type.
  Scalar widened() const { return cast(wide(dtype())); }

  /// At least one operand is not a plain number; the last such gives the numbers' dtype.
  static Scalar apply(std::string_view name, std::initializer_list<Scalar> operands);

 private:
  Builder* builder_ = nullptr;
  Value* value_ = nullptr;
  double number_ = 0;
};

inline Scalar operator+(Scalar a, Scalar b) { return Scalar::apply(kAddOp, {a, b}); }
inline Scalar operator-(Scalar a, Scalar b) { return Scalar::apply(kSubOp, {a, b}); }
inline Scalar operator*(Scalar a, Scalar b) { return Scalar::apply(kMulOp, {a, b}); }
inline Scalar operator/(Scalar a, Scalar b) { return Scalar::apply(kDivOp, {a, b}); }
inline Scalar operator%(Scalar a, Scalar b) { return Scalar::apply(kRemOp, {a, b}); }
inline Scalar operator&(Scalar a, Scalar b) { return Scalar::apply(kAndOp, {a, b}); }
inline Scalar operator|(Scalar a, Scalar b) { return Scalar::apply(kOrOp, {a, b}); }
inline Scalar operator^(Scalar a, Scalar b) { return Scalar::apply(kXorOp, {a, b}); }
inline Scalar operator<<(Scalar a, Scalar b) { return Scalar::apply(kShlOp, {a, b}); }
inline Scalar operator>>(Scalar a, Scalar b) { return Scalar::apply(kShrOp, {a, b}); }
inline Scalar operator<(Scalar a, Scalar b) { return Scalar::apply(kLtOp, {a, b}); }
inline Scalar operator<=(Scalar a, Scalar b) { return Scalar::apply(kLeOp, {a, b}); }
inline Scalar operator>(Scalar a, Scalar b) { return b < a; }
inline Scalar operator>=(Scalar a, Scalar b) { return b <= a; }
inline Scalar operator==(Scalar a, Scalar b) { return Scalar::apply(kEqOp, {a, b}); }
inline Scalar operator!=(Scalar a, Scalar b) { return Scalar::apply(kNeOp, {a, b}); }
inline Scalar operator-(Scalar x) { return Scalar::apply(kNegOp, {x}); }
inline Scalar abs(Scalar x) { return Scalar::apply(kAbsOp, {x}); }
inline Scalar exp(Scalar x) { return Scalar::apply(kExpOp, {x}); }
inline Scalar tanh(Scalar x) { return Scalar::apply(kTanhOp, {x}); }
/// `expr.min` and `expr.max`, which take one instruction: a NaN in `x` is kept, and one in the bound is ignored.
inline Scalar at_most(Scalar x, Scalar high) { return Scalar::apply(kMinOp, {x, high}); }
inline Scalar at_least(Scalar x, Scalar low) { return Scalar::apply(kMaxOp, {x, low}); }
inline Scalar clamp(Scalar x, Scalar low, Scalar high) { return at_most(at_least(x, low), high); }
/// These two give NaN if either operand is.
inline Scalar minimum(Scalar a, Scalar b) { return Scalar::apply(kMinimumOp, {a, b}); }
inline Scalar maximum(Scalar a, Scalar b) { return Scalar::apply(kMaximumOp, {a, b}); }
inline Scalar fma(Scalar a, Scalar b, Scalar c) { return Scalar::apply(kFmaOp, {a, b, c}); }
inline Scalar select(Scalar condition, Scalar a, Scalar b) { return Scalar::apply(kSelectOp, {condition, a, b}); }
inline Scalar is_nan(Scalar x) { return Scalar::apply(kNeOp, {x, x}); }

}  // namespace pirogue::expr
