#pragma once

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
  Scalar constant(double number) const;
  Scalar cast(DType dtype) const;
  Scalar bitcast(DType dtype) const;
  /// In f32, if it is of a half type.
  Scalar widened() const { return cast(wide(dtype())); }

  /// Builds `expr.<name>`. At least one operand is not a plain number; the last such gives the numbers' dtype.
  static Scalar apply(std::string_view name, std::initializer_list<Scalar> operands);

 private:
  Builder* builder_ = nullptr;
  Value* value_ = nullptr;
  double number_ = 0;
};

inline Scalar operator+(Scalar a, Scalar b) { return Scalar::apply("add", {a, b}); }
inline Scalar operator-(Scalar a, Scalar b) { return Scalar::apply("sub", {a, b}); }
inline Scalar operator*(Scalar a, Scalar b) { return Scalar::apply("mul", {a, b}); }
inline Scalar operator/(Scalar a, Scalar b) { return Scalar::apply("div", {a, b}); }
inline Scalar operator%(Scalar a, Scalar b) { return Scalar::apply("rem", {a, b}); }
inline Scalar operator&(Scalar a, Scalar b) { return Scalar::apply("and", {a, b}); }
inline Scalar operator|(Scalar a, Scalar b) { return Scalar::apply("or", {a, b}); }
inline Scalar operator^(Scalar a, Scalar b) { return Scalar::apply("xor", {a, b}); }
inline Scalar operator<<(Scalar a, Scalar b) { return Scalar::apply("shl", {a, b}); }
inline Scalar operator>>(Scalar a, Scalar b) { return Scalar::apply("shr", {a, b}); }
inline Scalar operator<(Scalar a, Scalar b) { return Scalar::apply("lt", {a, b}); }
inline Scalar operator<=(Scalar a, Scalar b) { return Scalar::apply("le", {a, b}); }
inline Scalar operator>(Scalar a, Scalar b) { return b < a; }
inline Scalar operator>=(Scalar a, Scalar b) { return b <= a; }
inline Scalar operator==(Scalar a, Scalar b) { return Scalar::apply("eq", {a, b}); }
inline Scalar operator!=(Scalar a, Scalar b) { return Scalar::apply("ne", {a, b}); }
inline Scalar operator-(Scalar x) { return Scalar::apply("neg", {x}); }
inline Scalar abs(Scalar x) { return Scalar::apply("abs", {x}); }
inline Scalar exp(Scalar x) { return Scalar::apply("exp", {x}); }
inline Scalar tanh(Scalar x) { return Scalar::apply("tanh", {x}); }
/// These two give `a` when either is NaN, which is what x86 does in one instruction.
inline Scalar min(Scalar a, Scalar b) { return Scalar::apply("min", {a, b}); }
inline Scalar max(Scalar a, Scalar b) { return Scalar::apply("max", {a, b}); }
inline Scalar clamp(Scalar x, Scalar low, Scalar high) { return min(max(x, low), high); }
inline Scalar fma(Scalar a, Scalar b, Scalar c) { return Scalar::apply("fma", {a, b, c}); }
inline Scalar select(Scalar condition, Scalar a, Scalar b) { return Scalar::apply("select", {condition, a, b}); }
inline Scalar is_nan(Scalar x) { return Scalar::apply("ne", {x, x}); }

}  // namespace pirogue::expr
