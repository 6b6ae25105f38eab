#pragma once

#include "kernels/kernel.h"

/// Attention reads and writes its heads through strided views. So it absorbs the ops that only split a tensor into
/// heads or merge them again: a slice of the last axis, a reshape of that, and transposes that leave the last axis
/// alone.
namespace pirogue::jit {

/// `attention` and those ops around it, in their order.
std::vector<Operation*> claim_with_views(Operation& attention);

/// Where a tensor's elements are, in an input of a call or in its output. The last axis is contiguous.
struct View {
  size_t input = 0;
  int64_t offset = 0;
  Shape shape;
  Ints strides;

  /// The strides when it is broadcast to `rank`.
  Ints strides_at(size_t rank) const;
};

View view_of_operand(const Site& site, const Signature& s, const Value* operand);
View view_of_result(const Site& site, const Signature& s, const Operation& attention);

}  // namespace pirogue::jit
