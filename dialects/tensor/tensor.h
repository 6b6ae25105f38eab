#pragma once

#include "dialects/attributes.h"
#include "pir/builder.h"
#include "pir/context.h"

/// The portable op set, on dense row-major tensors. Broadcasting, slices and negative axes are as in NumPy.
namespace pirogue::tensor {

Dialect dialect();
/// The same without its passes, for what only runs programs.
Dialect ops_alone();

Value* constant(Builder& b, Weight value);
/// A constant of rank 0.
Value* scalar(Builder& b, DType dtype, double value);
/// A constant list of i64.
Value* sizes(Builder& b, const Ints& values);
Value* cast(Builder& b, Value* x, DType to);
Value* transpose(Builder& b, Value* x, const Ints& perm);
/// These two do nothing when `axes` is empty. The axes of `unsqueeze` are those of its result.
Value* squeeze(Builder& b, Value* x, const Ints& axes);
Value* unsqueeze(Builder& b, Value* x, const Ints& axes);
/// Keeps the reduced axes, with size 1. No axes means all of them.
Value* reduce(Builder& b, Reduction kind, Value* x, const Ints& axes);
/// The element-wise op that combines two elements of a sum, product, minimum or maximum.
OpName combiner_of(Reduction kind);
/// The sizes of `x` on `axes`, as a list of i64.
Value* sizes_of(Builder& b, Value* x, const Ints& axes);
/// The coordinates of the true elements of `mask`, one to a row.
Value* nonzero(Builder& b, Value* mask);
/// `x`, after a check at run time that all of `holds` is true.
Value* checked(Builder& b, Value* x, Value* holds, std::string_view message);
/// `x` of rank 1, shaped to broadcast along `axis` of a tensor of `rank`.
Value* along_axis(Builder& b, Value* x, int64_t axis, int64_t rank);

/// The number, if `x` is a constant with one element.
std::optional<double> constant_number(const Value* x);
/// The elements of an integer tensor, if they are known.
std::optional<Ints> known_elements(const Value* x);
/// first, first + 1, ... up to but not including `last`.
Ints iota(int64_t first, int64_t last);
/// The permutation that undoes `perm`.
Ints inverse(const Ints& perm);
/// `axes`, counted from the front of `type`. Fails on one that is outside it, or is named twice.
Ints distinct_axes(const Type& type, const Ints& axes);

/// The distance between the source coordinates of neighbouring elements, in a resize to more than one. In f32, as
/// Paddle computes it.
float resize_step(int64_t from, int64_t to, float scale, bool aligns_corners);

}  // namespace pirogue::tensor
