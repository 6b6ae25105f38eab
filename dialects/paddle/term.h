#pragma once

#include <concepts>

#include "dialects/paddle/lowering.h"

namespace pirogue::paddle {

/// A tensor with operators, so that a lowering reads as arithmetic. A plain number takes the dtype of the tensor
/// that it meets.
class Term {
 public:
  Term(Builder& builder, Value* value) : builder_(&builder), value_(value) {}
  Term(Lowering& l, std::string_view slot) : Term(l, l.input(slot)) {}

  operator Value*() const { return value_; }  // NOLINT(google-explicit-constructor): a term is an operand
  Value* operator->() const { return value_; }
  Builder& builder() const { return *builder_; }
  int64_t rank() const { return value_->type().rank(); }

  /// Another term at the same place.
  Term with(Value* value) const { return {*builder_, value}; }
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Term with(Number number) const {
    return with(tensor::scalar(*builder_, value_->dtype(), static_cast<double>(number)));
  }
  Term list(const Ints& values) const { return with(tensor::sizes(*builder_, values)); }

  /// Builds `tensor.<name>`, with this term as its first operand.
  Term apply(std::string_view name, const Values& others = {}, const Attributes& attributes = {}) const;
  Term cast(DType dtype) const { return with(tensor::cast(*builder_, value_, dtype)); }
  /// In f32, if it is of a half type, so that what follows is rounded once.
  Term widened() const { return is_half(value_->dtype()) ? cast(DType::F32) : *this; }
  Term checked(Value* holds, std::string_view message) const;

  Term shape() const { return apply("shape"); }
  /// The sizes on the axes from `first` up to `last`.
  Term sizes(int64_t first, int64_t last) const;
  /// These two have rank 0.
  Term size(int64_t axis) const;
  Term count() const { return flat().size(0); }

  Term flat() const { return apply("flatten"); }
  Term squeeze(const Ints& axes) const { return with(tensor::squeeze(*builder_, value_, axes)); }
  Term unsqueeze(const Ints& axes) const { return with(tensor::unsqueeze(*builder_, value_, axes)); }
  /// These two take the shape in parts, each a list or one size.
  Term reshape(const Values& shape) const { return apply("reshape", {joined(shape)}); }
  Term broadcast(const Values& shape) const { return apply("broadcast", {joined(shape)}); }
  Term gather(Value* indices, int64_t axis = 0) const { return apply("gather", {indices}, {{"axis", axis}}); }
  Term at(int64_t index, int64_t axis = 0) const;
  Term slice(int64_t axis, Value* start, Value* end) const;

  /// Keeps the reduced axes, with size 1.
  Term reduce(std::string_view kind, const Ints& axes) const;
  /// Reduces every axis, to rank 0.
  Term total(std::string_view kind) const { return reduce(kind, {}).reshape({}); }

 private:
  Value* joined(Values parts) const;

  Builder* builder_;
  Value* value_;
};

template <class A, class B>
concept HasTerm = std::same_as<A, Term> || std::same_as<B, Term>;

template <class A, class B>
  requires HasTerm<A, B>
Term combine(std::string_view name, const A& a, const B& b) {
  if constexpr (std::same_as<A, Term>) {
    return a.apply(name, {a.with(b)});
  } else {
    return b.with(a).apply(name, {b});
  }
}

// clang-format off
template <class A, HasTerm<A> B> Term operator+(A a, B b) { return combine("add", a, b); }
template <class A, HasTerm<A> B> Term operator-(A a, B b) { return combine("sub", a, b); }
template <class A, HasTerm<A> B> Term operator*(A a, B b) { return combine("mul", a, b); }
template <class A, HasTerm<A> B> Term operator/(A a, B b) { return combine("div", a, b); }
template <class A, HasTerm<A> B> Term operator<(A a, B b) { return combine("less", a, b); }
template <class A, HasTerm<A> B> Term operator<=(A a, B b) { return combine("less_equal", a, b); }
template <class A, HasTerm<A> B> Term operator>(A a, B b) { return combine("less", b, a); }
template <class A, HasTerm<A> B> Term operator>=(A a, B b) { return combine("less_equal", b, a); }
template <class A, HasTerm<A> B> Term operator==(A a, B b) { return combine("equal", a, b); }
template <class A, HasTerm<A> B> Term operator!=(A a, B b) { return combine("not_equal", a, b); }
template <class B> Term min(Term a, B b) { return combine("min", a, b); }
template <class B> Term max(Term a, B b) { return combine("max", a, b); }
// clang-format on
inline Term operator&(Term a, Term b) { return a.apply("and", {b}); }
inline Term operator|(Term a, Term b) { return a.apply("or", {b}); }
inline Term operator-(Term x) { return x.apply("neg"); }
inline Term abs(Term x) { return x.apply("abs"); }
inline Term exp(Term x) { return x.apply("exp"); }
inline Term log(Term x) { return x.apply("log"); }
inline Term sqrt(Term x) { return x.apply("sqrt"); }
inline Term is_nan(Term x) { return x.apply("not_equal", {x}); }
inline Term select(Term condition, Value* a, Value* b) { return condition.apply("select", {a, b}); }
inline Term select(Term condition, Term a, double b) { return condition.apply("select", {a, a.with(b)}); }
inline Term select(Term condition, double a, Term b) { return condition.apply("select", {b.with(a), b}); }

/// 0, 1, ... up to but not including `count`.
inline Term places_below(Term count) { return count.apply("iota"); }

/// Whether two tensors are equal as Paddle compares them: floats may differ by less than 1e-8.
Term nearly_equal(Term x, Term y);

/// For each element of `indices`, the place in the flat `x` of the element with its coordinates, but for the one
/// on `axis`, which is that index.
Term flat_places_along(Term x, Term indices, int64_t axis, bool negative_wraps = true);

}  // namespace pirogue::paddle
