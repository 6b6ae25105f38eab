#pragma once

#include "dialects/attributes.h"
#include "dialects/tensor/term.h"

/// What the gradients of ops are written with. A rule may read any operand or result, and any shape for free: only
/// the values whose elements it reads are saved for it.
namespace pirogue::tensor {

/// A forward op, with the gradients of its results.
class Backward {
 public:
  Backward(Builder& b, const Operation& op, const Values& result_gradients)
      : b_(b), op_(op), result_gradients_(result_gradients) {}

  const Operation& op() const { return op_; }
  template <class T>
  decltype(auto) attr(AttrKey<T> key) const {
    return op_.attr(key);
  }
  Term x(size_t operand = 0) const { return {b_, op_.operand(operand)}; }
  Term y(size_t result = 0) const { return {b_, op_.result(result)}; }
  Term dy(size_t result = 0) const { return {b_, result_gradients_.at(result)}; }

  /// The op again, with `first` in place of operand 0.
  Term applied_to(const Term& first) const;

 private:
  Builder& b_;
  const Operation& op_;
  const Values& result_gradients_;
};

/// A rule, as `OpDef::gradient`.
template <Values (*rule)(const Backward&)>
Values gradient_by(Builder& b, const Operation& op, const Values& result_gradients) {
  return rule({b, op, result_gradients});
}

Term zeros_like(const Term& x);
/// Whether `zeros_like` made it, as it does the gradient of a result that nothing reads.
bool is_zeros(const Value* value);
/// The product of the sizes of `x` on `axes`. No axes means all.
Term count_of(const Term& x, const Ints& axes = {});
/// The products of the sizes of `x` before `axis`, and after it.
std::pair<Term, Term> counts_around(const Term& x, int64_t axis);
/// In the shape of `x`: 0, 1, ... in the order of its elements.
Term flat_places(const Term& x);

/// The gradient of `x`, from that of `x` broadcast.
Term sum_to(const Term& gradient, const Term& x);
/// The gradient of `x`, from that of its elements at some `flat_places`.
Term sum_at(const Term& gradient, const Term& indices, const Term& x);

/// Factors with their zeros set apart, so that a product of all but one is found without dividing by zero.
struct Factors {
  explicit Factors(const Term& x) : zeros(x.like(x == 0)), nonzero(x + zeros) {}
  /// Given the product of all `nonzero`, and the sum of all `zeros`.
  Term others(const Term& product, const Term& zero_count) const {
    return select(zero_count == zeros, product / nonzero, 0);
  }

  Term zeros, nonzero;
};

/// `x` with mean 0 and variance 1 over `axes`.
struct Normalized {
  Normalized(const Term& x, Ints over, double epsilon)
      : axes(std::move(over)),
        mean(x.reduce(Reduction::Mean, axes)),
        centred(x - mean),
        variance((centred * centred).reduce(Reduction::Mean, axes)),
        scale(1 / sqrt(variance + epsilon)),
        result(centred * scale) {}
  /// That of `x`, from that of `result`.
  Term gradient(const Term& dy) const {
    return (dy - dy.reduce(Reduction::Mean, axes) - result * (dy * result).reduce(Reduction::Mean, axes)) * scale;
  }

  Ints axes;
  Term mean, centred, variance, scale, result;
};

}  // namespace pirogue::tensor
