#pragma once

#include "pir/operation.h"

/// Matchers for trees of ops, in the style of LLVM's `PatternMatch`. A matcher is any `bool(Value*)`. Operands are
/// matched from left to right, so `same` must stand after its `capture`. Captures mean nothing unless the whole
/// matches.
///
///   Value* x = nullptr;
///   const bool is_silu = commutative(kMulOp, capture(x), op(kSigmoidOp, same(x)))(value);
namespace pirogue::match {

inline bool any(const Value*) { return true; }

/// Stores the value in `slot`, if `matcher` accepts it.
template <class Matcher>
auto capture(Value*& slot, Matcher matcher) {
  return [&slot, matcher](Value* value) {
    slot = value;
    return matcher(value);
  };
}
inline auto capture(Value*& slot) { return capture(slot, any); }

/// The value that `slot` holds when this is matched.
inline auto same(Value* const& slot) {
  return [&slot](const Value* value) { return value == slot; };
}

template <class Matcher>
auto one_use(Matcher matcher) {
  return [matcher](Value* value) { return value->sole_user() && matcher(value); };
}

template <class First, class Second>
auto either(First first, Second second) {
  return [first, second](Value* value) { return first(value) || second(value); };
}

/// A result of the op `name`, with just these operands.
template <class... Matchers>
auto op(OpName name, Matchers... operands) {
  return [=](const Value* value) {
    const Operation* producer = value->producer(name);
    size_t i = 0;
    return producer && producer->operands().size() == sizeof...(operands) && (operands(producer->operand(i++)) && ...);
  };
}

/// A result of the binary op `name`, with its operands in either order. `a` is always matched before `b`.
template <class A, class B>
auto commutative(OpName name, A a, B b) {
  return [=](const Value* value) {
    const Operation* producer = value->producer(name);
    const auto fits = [&](size_t i) { return a(producer->operand(i)) && b(producer->operand(1 - i)); };
    return producer && (fits(0) || fits(1));
  };
}

}  // namespace pirogue::match
