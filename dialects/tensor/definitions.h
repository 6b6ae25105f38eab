#pragma once

#include "dialects/tensor/gradient.h"
#include "dialects/tensor/ops.h"
#include "pir/inference.h"
#include "pir/rewriter.h"
#include "support/text.h"

/// What the files that define tensor ops share.
namespace pirogue::tensor {

void add_elementwise_ops(Dialect& dialect);
void add_elementary_ops(Dialect& dialect);
void add_shape_ops(Dialect& dialect);
void add_view_ops(Dialect& dialect);
void add_movement_ops(Dialect& dialect);
void add_slicing_ops(Dialect& dialect);
void add_indexing_ops(Dialect& dialect);
void add_attention_ops(Dialect& dialect);
void add_masked_attention_ops(Dialect& dialect);
void add_rope_op(Dialect& dialect);
void add_reduction_ops(Dialect& dialect);
void add_ordering_ops(Dialect& dialect);
void add_matmul_op(Dialect& dialect);
void add_window_ops(Dialect& dialect);
void add_max_pool_op(Dialect& dialect);
void add_adaptive_pool_op(Dialect& dialect);
void add_linear_algebra_ops(Dialect& dialect);
void add_detection_ops(Dialect& dialect);
void add_recurrent_ops(Dialect& dialect);
void add_sampling_ops(Dialect& dialect);
void add_quantization_ops(Dialect& dialect);
void add_quantized_layers(Dialect& dialect);
void add_random_op(Dialect& dialect);

using Kind = Attribute::Kind;

/// The dtype that the operands from `first` up to `last` share.
DType same_dtype(const Inference& c, size_t first, size_t last);
const Type& float_tensor(const Inference& c, size_t index);
/// The shape that the operands from `first` on broadcast to.
Type broadcast_operands(const Inference& c, DType dtype, size_t first = 0);
/// The sizes in operand `index`, of which there must be `count`.
Dims exactly_sizes(const Inference& c, size_t index, size_t count);
/// Fails unless the attribute `kind` is one of `allowed`.
void check_kind(const Inference& c, std::initializer_list<Reduction> allowed);

/// For `OpDef::is_sensitive`.
inline bool always(const Operation&) { return true; }

/// A simplification for a composite that no kernel takes whole. Its parts are then optimised like any other ops.
bool replace_by_expansion(Rewriter& b, Operation& op);
/// A simplification for ops that change nothing when their result has their operand's shape.
bool drop_if_shape_kept(Rewriter& b, Operation& op);

}  // namespace pirogue::tensor
