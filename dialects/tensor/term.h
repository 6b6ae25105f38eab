#pragma once

#include <concepts>
#include <functional>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"

namespace pirogue::tensor {

class Term;
using Terms = std::vector<Term>;

/// A tensor and the builder that extends it, so that a long expansion reads as its formula.
///
/// A plain number is a term too, and takes its dtype from the tensors that it meets. Sizes are i64 of rank 0.
class Term {
 public:
  Term(Builder& builder, Value* value) : builder_(&builder), value_(value) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Term(Number number) : number_(static_cast<double>(number)) {}  // NOLINT(google-explicit-constructor): `x * 0.5`

  /// A term is an operand. As a template, this offers no pointer arithmetic and no test for truth.
  template <std::derived_from<Value> Operand>
  operator Operand*() const {  // NOLINT(google-explicit-constructor)
    return value_;
  }
  Builder& builder() const { return *builder_; }
  bool is_number() const { return value_ == nullptr; }
  const Facts& facts() const { return value_->facts(); }
  const Type& type() const { return value_->type(); }
  DType dtype() const { return value_->dtype(); }
  int64_t rank() const { return type().rank(); }

  /// Builds an op, named in full or as `add` for `tensor.add`. At least one operand is not a plain number; the last
  /// such gives the numbers' dtype.
  static Term build(std::string_view name, const Terms& operands, const Attributes& attributes = {});
  /// The same, with this term as the first operand.
  Term apply(std::string_view name, Terms others = {}, const Attributes& attributes = {}) const;

  /// Another tensor, with the same builder.
  Term with(Value* value) const { return {*builder_, value}; }
  Term integer(int64_t value) const {
    return with(tensor::constant(*builder_, Tensor::of_ints(DType::I64, {}, {value})));
  }
  Term integers(const Ints& values) const { return with(tensor::sizes(*builder_, values)); }
  /// `other` in this tensor's dtype.
  Term like(const Term& other) const;
  Term constant(const Shape& shape, const Floats& elements) const;
  Term cast(DType dtype) const { return with(tensor::cast(*builder_, value_, dtype)); }
  /// In f32, if it is of a half type, so that what follows is rounded once.
  Term widened() const { return cast(wide(dtype())); }
  /// In f32, unless it is in f64.
  Term as_real() const { return cast(dtype() == DType::F64 ? DType::F64 : DType::F32); }

  Term size(int64_t axis) const;
  /// The sizes from axis `first` on.
  Terms sizes(int64_t first = 0) const;
  Term shape() const { return build(kShapeOp, {*this}); }
  /// The list of the sizes from axis `first` up to `last`.
  Term shape(int64_t first, int64_t last) const { return with(sizes_of(*builder_, value_, tensor::iota(first, last))); }
  Term count() const { return flatten().size(0); }
  /// Sizes and lists of sizes, joined into one list.
  Term list(const Terms& sizes) const;
  /// 0, 1, ... up to but not including `count`.
  Term iota(const Term& count) const { return build(kIotaOp, {list({count})}); }
  /// The indices along an axis.
  Term places(int64_t axis) const { return iota(size(axis)); }
  /// `number` in this tensor's dtype, repeated over a shape.
  Term filled(const Terms& sizes, double number) const { return like(number).broadcast(sizes); }

  /// Fails, now or when it runs, unless the tensor has that rank.
  Term with_rank(int64_t rank) const;
  Term reshape(const Terms& sizes) const { return build(kReshapeOp, {*this, list(sizes)}); }
  Term broadcast(const Terms& sizes) const { return build(kBroadcastOp, {*this, list(sizes)}); }
  Term flatten(int64_t first = 0, int64_t last = -1) const;
  Term squeeze(const Ints& axes) const { return with(tensor::squeeze(*builder_, value_, axes)); }
  Term unsqueeze(const Ints& axes) const { return with(tensor::unsqueeze(*builder_, value_, axes)); }
  Term transpose(const Ints& perm) const { return with(tensor::transpose(*builder_, value_, perm)); }
  Term move_axis(int64_t from, int64_t to) const;

  Term slice(int64_t axis, const Term& start, const Term& end) const;
  Term from(int64_t axis, const Term& start) const;
  Terms split(int64_t axis, int64_t count) const;
  /// NumPy's take.
  Term gather(const Term& indices, int64_t axis = 0) const { return apply(kGatherOp, {indices}, {{kAxisAttr, axis}}); }
  Term at(int64_t index, int64_t axis = 0) const { return gather(integer(index), axis); }
  /// A gather in which a negative index is an error.
  Term take(const Term& indices, int64_t axis = 0) const;
  /// For matrices: result[i, j] = this[i, indices[i, j]]. The caller keeps the indices within a row.
  Term take_in_rows(const Term& indices) const;
  Term scatter(Reduction kind, const Term& indices, const Term& updates, int64_t axis = 0) const;
  /// A copy with `row` at `index` of axis 0.
  Term with_row(const Term& index, const Term& row) const;

  /// The axes stay, with size 1. No axes means all.
  Term reduce(Reduction kind, const Ints& axes) const { return with(tensor::reduce(*builder_, kind, value_, axes)); }
  /// Reduces every axis, to rank 0.
  Term total(Reduction kind) const { return reduce(kind, {}).reshape({}); }
  /// The same three, with the kind by name: "sum", "max" and so on.
  Term scatter(std::string_view kind, const Term& indices, const Term& updates, int64_t axis = 0) const {
    return scatter(enum_named<Reduction>(kind), indices, updates, axis);
  }
  Term reduce(std::string_view kind, const Ints& axes) const { return reduce(enum_named<Reduction>(kind), axes); }
  Term total(std::string_view kind) const { return total(enum_named<Reduction>(kind)); }
  /// The largest of some integers that are not negative, or 0 if there are none.
  Term largest() const;
  /// The `count` first indices along the last axis, in the order of their elements. Equals keep their order.
  Term order(const Term& count, bool descending = false) const;
  /// The indices of the true elements of a list.
  Term true_places() const { return with(nonzero(*builder_, value_)).flatten(); }
  Term checked(const Term& holds, std::string_view message) const;

 private:
  Value* value_in(Builder& b, DType dtype) const { return value_ ? value_ : scalar(b, dtype, number_); }

  Builder* builder_ = nullptr;
  Value* value_ = nullptr;
  double number_ = 0;
};

inline Term operator+(const Term& a, const Term& b) { return Term::build(kAddOp, {a, b}); }
inline Term operator-(const Term& a, const Term& b) { return Term::build(kSubOp, {a, b}); }
inline Term operator-(const Term& x) { return x.apply(kNegOp); }
inline Term operator*(const Term& a, const Term& b) { return Term::build(kMulOp, {a, b}); }
/// Integers round down.
Term operator/(const Term& a, const Term& b);
inline Term operator%(const Term& a, const Term& b) { return Term::build(kModOp, {a, b}); }
inline Term operator&(const Term& a, const Term& b) { return Term::build(kAndOp, {a, b}); }
inline Term operator|(const Term& a, const Term& b) { return Term::build(kOrOp, {a, b}); }
inline Term operator<(const Term& a, const Term& b) { return Term::build(kLessOp, {a, b}); }
inline Term operator<=(const Term& a, const Term& b) { return Term::build(kLessEqualOp, {a, b}); }
inline Term operator>(const Term& a, const Term& b) { return b < a; }
inline Term operator>=(const Term& a, const Term& b) { return b <= a; }
inline Term operator==(const Term& a, const Term& b) { return Term::build(kEqualOp, {a, b}); }
inline Term operator!=(const Term& a, const Term& b) { return Term::build(kNotEqualOp, {a, b}); }
inline Term abs(const Term& x) { return Term::build(kAbsOp, {x}); }
inline Term exp(const Term& x) { return Term::build(kExpOp, {x}); }
inline Term log(const Term& x) { return Term::build(kLogOp, {x}); }
inline Term sqrt(const Term& x) { return Term::build(kSqrtOp, {x}); }
inline Term floor(const Term& x) { return Term::build(kFloorOp, {x}); }
inline Term tanh(const Term& x) { return Term::build(kTanhOp, {x}); }
inline Term sigmoid(const Term& x) { return Term::build(kSigmoidOp, {x}); }
inline Term is_nan(const Term& x) { return x.apply(kNotEqualOp, {x}); }
inline Term is_not_finite(const Term& x) { return is_nan(x.apply(kSubOp, {x})); }
inline Term pow(const Term& a, const Term& b) { return Term::build(kPowOp, {a, b}); }
inline Term min(const Term& a, const Term& b) { return Term::build(kMinOp, {a, b}); }
inline Term max(const Term& a, const Term& b) { return Term::build(kMaxOp, {a, b}); }
inline Term clamp(const Term& x, const Term& low, const Term& high) { return max(min(x, high), low); }
inline Term select(const Term& condition, const Term& a, const Term& b) {
  return Term::build(kSelectOp, {condition, a, b});
}
/// 0, 1, ... up to but not including `count`, which is no plain number.
inline Term places_below(const Term& count) { return count.apply(kIotaOp); }
/// Halves go away from zero.
Term round(const Term& x);
Term matmul(const Term& a, const Term& b, bool transpose_right = false);
Term concat(const Terms& parts, int64_t axis = 0);

inline Values values_of(const Terms& terms) { return {terms.begin(), terms.end()}; }
Terms terms_of(Builder& b, const Values& values);

/// A `cf.while` that runs `body` for step = 0 up to `count`, on a state whose shapes stay as they are.
/// Meanwhile the terms' builder adds to the loop, so `body` may use terms from outside it.
Terms repeat(const Term& count, const Terms& state, const std::function<Terms(const Term& step, const Terms&)>& body);

}  // namespace pirogue::tensor
