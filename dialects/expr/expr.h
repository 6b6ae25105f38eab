#pragma once

#include <span>

#include "pir/builder.h"
#include "pir/context.h"

/// The language of generated kernels: arithmetic on scalars (`f32`) and vectors (`f32[16]`), and the loops, loads and
/// stores of `statements.h`.
///
/// Integers wrap, and integer division by zero gives zero, so that no arithmetic can trap.
namespace pirogue::expr {

Dialect dialect();
/// The same without its passes, for what only runs programs.
Dialect ops_alone();

inline constexpr int64_t kMaxLanes = 256;

/// Zero for a scalar.
int64_t lanes_of(const Value* value);
Type lane_type(DType dtype, int64_t lanes);

/// What an arithmetic op means, on operands in their widest form. A form that the op lacks is null.
struct Meaning {
  double (*on_floats)(double, double, double) = nullptr;
  int64_t (*on_signed)(int64_t, int64_t) = nullptr;
  /// Null where `on_signed` gives the same bits.
  uint64_t (*on_unsigned)(uint64_t, uint64_t) = nullptr;
  bool gives_bool = false;
  /// For an op that a loop may reduce with: the operand that leaves the other as it is. Integers take the nearest.
  std::optional<double> identity;
  /// No CPU has an instruction for it, but C's maths library has a function of its name.
  bool is_in_libm = false;
};

/// Of `expr.<name>`; null if that is no arithmetic op.
const Meaning* meaning_named(const Context& context, std::string_view name);
/// Of an arithmetic op, of the function that `expr.call` names, or of the op that a reduction folds with. Null for
/// the rest.
const Meaning* meaning_of(const Operation& op);
/// The scalar of `dtype` that `meaning` has as its identity.
Tensor identity_of(const Meaning& meaning, DType dtype);

/// Builds the formula of an element-wise op on `elements`. Half types are widened to f32 and narrowed once.
Value* build_formula(Builder& b, const Operation& op, Values elements);
/// Fills the empty `block` with the formula of `op`: one argument for each operand, and a yield.
void build_formula_block(Block& block, const Operation& op);

/// The shape that tensors of these types broadcast to, with the given dtype.
Type broadcast_type(std::span<const Type> types, DType dtype);

}  // namespace pirogue::expr
