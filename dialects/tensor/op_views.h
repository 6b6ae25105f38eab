#pragma once

#include "dialects/tensor/ops.h"
#include "pir/op_view.h"

/// Typed views of the ops that passes match most.
namespace pirogue::tensor {

struct MatmulOp : OpView<MatmulOp> {
  static constexpr OpName kRoot = kMatmulOp;
  Value* left() const { return operand(0); }
  Value* right() const { return operand(1); }
  bool transpose_left() const { return attr(kTransposeLeftAttr); }
  bool transpose_right() const { return attr(kTransposeRightAttr); }
};

/// Whether `x` is known to be a matrix, or a batch of them.
inline bool is_matrices(const Value* x) { return x->type().has_rank() && x->type().rank() >= 2; }

struct ConvOp : OpView<ConvOp> {
  static constexpr OpName kRoot = kConvOp;
  Value* input() const { return operand(0); }
  Value* filter() const { return operand(1); }
  int64_t groups() const { return attr(kGroupsAttr); }
  const Ints& strides() const { return attr(kStridesAttr); }
  const Ints& pads() const { return attr(kPadsAttr); }
};

struct TransposeOp : OpView<TransposeOp> {
  static constexpr OpName kRoot = kTransposeOp;
  Value* input() const { return operand(0); }
  const Ints& perm() const { return attr(kPermAttr); }
};

struct ReduceOp : OpView<ReduceOp> {
  static constexpr OpName kRoot = kReduceOp;
  Value* input() const { return operand(0); }
  Reduction kind() const { return attr(kKindAttr); }
  /// Empty means all.
  const Ints& axes() const { return attr(kAxesAttr); }
};

struct ConcatOp : OpView<ConcatOp> {
  static constexpr OpName kRoot = kConcatOp;
  const Values& parts() const { return (*this)->operands(); }
  int64_t axis() const { return attr(kAxisAttr); }
};

struct SoftmaxOp : OpView<SoftmaxOp> {
  static constexpr OpName kRoot = kSoftmaxOp;
  Value* input() const { return operand(0); }
  int64_t axis() const { return attr(kAxisAttr); }
};

}  // namespace pirogue::tensor
