#pragma once

#include "kernels/kernel.h"

/// Attention and RoPE read and write their heads through strided views. So they absorb the ops that only split a tensor
/// into heads or merge them again: a slice of the last axis, a reshape of that, and transposes that leave the last axis
/// alone.
namespace pirogue::jit {

/// `layer` and those ops around it, in their order.
std::vector<Operation*> claim_with_views(Operation& layer);

/// Where a tensor's elements are, in an input or an output of a call. The last axis is contiguous.
struct View {
  size_t input = 0;
  int64_t offset = 0;
  Shape shape;
  Ints strides;
  /// For an input with a growing axis: what each index of its capacity adds to the strides.
  Ints pitches = Ints(shape.size());

  /// With strides of zero on the axes that repeat.
  View broadcast(size_t rank) const;
  int64_t stride(size_t axis, const Call& call) const {
    return strides[axis] + (pitches[axis] == 0 ? 0 : pitches[axis] * call.extents[input].capacity);
  }
  /// Of matrix number `index` in a batch of that shape.
  int64_t offset_of(const Shape& batch, int64_t index, const Call& call) const;
};

/// `growing_axes` is the site's, and may be empty.
View view_of_operand(const Site& site, const Signature& s, const Value* operand, const Ints& growing_axes = {});
View view_of_result(const Site& site, const Signature& s, const Operation& layer);

/// Sets the entry of `axes`, for the site's input that `operand` is a transpose of, to what is `axis` in `operand`.
/// False if it is another kind of view, or that input is read again.
bool trace_axis(const Site& site, const Value* operand, int64_t axis, Ints& axes);

}  // namespace pirogue::jit
