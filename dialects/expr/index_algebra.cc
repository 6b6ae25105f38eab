#include "dialects/expr/index_algebra.h"

#include <algorithm>

#include "dialects/expr/expr.h"
#include "dialects/expr/ops.h"
#include "dialects/expr/statements.h"

namespace pirogue::expr {
namespace {

using Kind = Dim::Parts::Kind;

std::optional<Loop> loop_counted_by(const Value* value) {
  Operation* owner = value->producer() ? nullptr : value->block()->parent();
  return owner && owner->is(kForOp) && value->index() == 0 ? std::optional(Loop(*owner)) : std::nullopt;
}

/// Whether `dim` is made of sums and products alone, and so grows with each symbol.
bool is_monotone(const Dim& dim) {
  const auto [kind, operands] = dim.parts();
  return dim.is_nonnegative() && (kind == Kind::Leaf || kind == Kind::Sum || kind == Kind::Product) &&
         std::ranges::all_of(operands, is_monotone);
}

bool is_arithmetic(const Operation& op) {
  constexpr std::array kNames = {kAddOp, kSubOp, kMulOp, kNegOp, kDivOp, kRemOp, kMinOp, kMaxOp};
  return std::ranges::any_of(kNames, [&](OpName name) { return op.is(name); }) && op.result()->type().is_scalar() &&
         op.result()->dtype() == DType::I64;
}

}  // namespace

bool IndexAlgebra::is_transparent(Value* value) {
  if (!value->producer() || !is_arithmetic(*value->producer())) return false;
  const auto symbol = of(value).symbol_name();
  return !symbol || value_of(*symbol) != value;
}

Dim IndexAlgebra::with(Value* value, const Values& counters, const Dims& to) {
  return of(value).substitute([&](const std::string& symbol) {
    const auto found = std::ranges::find(counters, value_of(symbol));
    return found == counters.end() ? Dim::symbol(symbol) : to[found - counters.begin()];
  });
}

IndexAlgebra::Index IndexAlgebra::describe(Value* value) {
  if (const auto found = known_.find(value); found != known_.end()) return found->second;
  Index index = {Dim::unknown(), value->producer(kSizeOp) != nullptr};
  if (const auto number = constant_index(value)) {
    index = {*number, *number >= INT32_MIN && *number <= INT32_MAX};
  } else if (const auto loop = loop_counted_by(value)) {
    const Index begin = describe(loop->begin());
    index.is_bounded = begin.is_bounded && begin.dim.is_nonnegative();
  } else if (value->producer() && is_arithmetic(*value->producer())) {
    index = combine(*value->producer());
    index.is_bounded &= !index.dim.is_unknown();
  }
  if (index.dim.is_unknown()) index.dim = new_symbol(value);
  return known_[value] = index;
}

IndexAlgebra::Index IndexAlgebra::combine(const Operation& op) {
  const Index left = describe(op.operand(0)), right = describe(op.operands().back());
  const Dim &a = left.dim, &b = right.dim;
  const bool is_bounded = left.is_bounded && right.is_bounded;
  if (op.is(kAddOp)) return {a + b, is_bounded};
  if (op.is(kSubOp)) return {a - b, is_bounded};
  if (op.is(kMulOp)) return {a * b, is_bounded};
  if (op.is(kNegOp)) return {a * -1, is_bounded};
  if (is_bounded && (op.is(kMinOp) || op.is(kMaxOp))) {
    if ((b - upper_bound(a)).is_nonnegative()) return {op.is(kMinOp) ? a : b, true};
    if ((a - upper_bound(b)).is_nonnegative()) return {op.is(kMinOp) ? b : a, true};
    return {op.is(kMinOp) ? min(a, b) : max(a, b), true};
  }
  // Only here do truncating and flooring agree.
  if (!is_bounded || !a.is_nonnegative() || !is_positive(b)) return {Dim::unknown(), false};
  return {op.is(kDivOp) ? quotient(a, b) : a - quotient(a, b) * b, true};
}

// A Dim gives up on long text, so the names are short.
Dim IndexAlgebra::new_symbol(Value* value) {
  const size_t number = symbols_.size(), letters = 26;
  std::string name(1, static_cast<char>('a' + number % letters));
  if (number >= letters) name += std::to_string(number / letters);
  symbols_[name] = value;
  return Dim::symbol(name);
}

bool IndexAlgebra::is_positive(const Dim& dim) const {
  const auto least = [&](const std::string& symbol) {
    const Operation* size = value_of(symbol)->producer(kSizeOp);
    return size && !size->attr(kMayBeZeroAttr) ? 1 : 0;
  };
  return is_monotone(dim) && provably_less(0, dim.substitute(least));
}

/// An upper bound of `dim`, with each counter below its loop's end.
Dim IndexAlgebra::upper_bound(const Dim& dim) {
  if (!is_monotone(dim)) return dim;
  return dim.substitute([&](const std::string& symbol) {
    const auto loop = loop_counted_by(value_of(symbol));
    return loop && describe(loop->end()).is_bounded ? of(loop->end()) - 1 : Dim::symbol(symbol);
  });
}

// Takes out the terms that `b` divides. What is left often stays below `b`, as j does in (i * n + j) / n.
Dim IndexAlgebra::quotient(const Dim& a, const Dim& b) {
  const auto [kind, terms] = a.parts();
  Dim whole = 0;
  for (const Dim& term : kind == Kind::Sum ? terms : Dims{a}) {
    if (provably_equal(term / b * b, term)) whole = whole + term / b;
  }
  const Dim rest = a - whole * b;
  return rest == 0 || provably_less(upper_bound(rest), b) ? whole : whole + rest / b;
}

}  // namespace pirogue::expr
