#pragma once

#include "pir/builder.h"
#include "pir/context.h"

/// Scalar arithmetic, and `expr.map`, which applies a scalar formula to broadcast tensors.
///
/// Integers wrap, and integer division by zero gives zero, so that no formula can trap.
namespace pirogue::expr {

Dialect dialect();

/// What an arithmetic op means, on operands in their widest form. A form that the op lacks is null.
struct Meaning {
  double (*on_floats)(double, double, double) = nullptr;
  int64_t (*on_signed)(int64_t, int64_t) = nullptr;
  /// Null where `on_signed` gives the same bits.
  uint64_t (*on_unsigned)(uint64_t, uint64_t) = nullptr;
  bool gives_bool = false;
};

/// Null for the ops that only move values: `constant`, `select`, `cast`, `bitcast` and `yield`.
const Meaning* meaning_of(const Operation& op);

/// Builds the formula of an element-wise op on `elements`. Half types are widened to f32 and narrowed once.
Value* build_formula(Builder& b, const Operation& op, Values elements);

/// Fills the empty `block` with the formula of `op`: one argument for each operand, and a yield.
void build_formula_block(Block& block, const Operation& op);

/// The same for an element-wise op or an `expr.map`, as a code generator wants it: with approximations inlined.
void build_final_formula(const Operation& op, Block& formula);

/// The shape that tensors of these types broadcast to, with the given dtype.
Type broadcast_type(std::span<const Type> types, DType dtype);

}  // namespace pirogue::expr
