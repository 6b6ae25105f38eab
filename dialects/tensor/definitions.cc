#include "dialects/tensor/definitions.h"

#include <algorithm>

#include "dialects/expr/expr.h"
#include "dialects/tensor/transforms/cheapen_layers.h"
#include "dialects/tensor/transforms/fold_scales.h"
#include "dialects/tensor/transforms/fold_shapes.h"
#include "dialects/tensor/transforms/gather_one_hots.h"
#include "dialects/tensor/transforms/hoist_selections.h"
#include "dialects/tensor/transforms/layouts.h"
#include "dialects/tensor/transforms/precision.h"
#include "dialects/tensor/transforms/quantize_layers.h"
#include "dialects/tensor/transforms/raise_activations.h"
#include "dialects/tensor/transforms/raise_transformers.h"
#include "dialects/tensor/transforms/repeat_centring.h"
#include "dialects/tensor/transforms/tie_embeddings.h"
#include "dialects/tensor/transforms/trip_count.h"
#include "dialects/tensor/transforms/unroll_loops.h"

namespace pirogue::tensor {

DType same_dtype(const Inference& c, size_t first, size_t last) {
  for (size_t i = first + 1; i < last; ++i) {
    if (c.tensor(i).dtype() != c.tensor(first).dtype()) {
      fail("operands differ in dtype: {} and {}", c.tensor(first), c.tensor(i));
    }
  }
  return c.tensor(first).dtype();
}

const Type& float_tensor(const Inference& c, size_t index) {
  if (!is_float(c.tensor(index).dtype())) fail("operand {} must hold floats, found {}", index, c.tensor(index));
  return c.tensor(index);
}

Type broadcast_operands(const Inference& c, DType dtype, size_t first) {
  std::vector<Type> types;
  for (size_t i = first; i < c.operand_count(); ++i) types.push_back(c.tensor(i));
  return expr::broadcast_type(types, dtype);
}

Dims exactly_sizes(const Inference& c, size_t index, size_t count) {
  Dims dims = c.sizes(index).value_or(Dims(count, Dim::unknown()));
  if (dims.size() != count) fail("operand {} must hold {} values, found {}", index, count, dims.size());
  return dims;
}

void check_kind(const Inference& c, std::initializer_list<Reduction> allowed) {
  const Reduction kind = c.attr(kKindAttr);
  if (std::ranges::count(allowed, kind) == 0) {
    fail("kind is {}, not one of {}", quote(name_of(kind)), join(allowed, name_of<Reduction>));
  }
}

bool replace_by_expansion(Rewriter& b, Operation& op) { return b.replace(op.def().expand(b, op)); }

bool drop_if_shape_kept(Rewriter& b, Operation& op) {
  return provably_same_shape(op.operand(0)->type(), op.result()->type()) && b.replace(op.operand(0));
}

Dialect ops_alone() {
  Dialect dialect{.name = "tensor", .materialize_constant = constant};
  for (const auto add :
       {add_elementwise_ops,  add_elementary_ops,       add_shape_ops,     add_view_ops,      add_movement_ops,
        add_slicing_ops,      add_indexing_ops,         add_reduction_ops, add_ordering_ops,  add_matmul_op,
        add_attention_ops,    add_masked_attention_ops, add_rope_op,       add_window_ops,    add_max_pool_op,
        add_adaptive_pool_op, add_linear_algebra_ops,   add_detection_ops, add_recurrent_ops, add_sampling_ops,
        add_quantization_ops, add_quantized_layers,     add_random_op}) {
    add(dialect);
  }
  return dialect;
}

Dialect dialect() {
  Dialect dialect = ops_alone();
  dialect.passes = {
      {.name = "fold-shapes", .summary = "Replace arithmetic on shapes by its symbolic result", .run = fold_shapes},
      {.name = "fold-scales",
       .summary = "Fold batch norms and other scales into the weights before them",
       .run = fold_scales},
      {.name = "cheapen-layers",
       .summary = "Reassociate convolutions and matmuls where that is less work",
       .run = cheapen_layers},
      {.name = "hoist-selections",
       .summary = "Compute only the one row that is read of a value",
       .run = hoist_selections},
      {.name = "gather-one-hots", .summary = "Replace a matmul of one-hot rows by a gather", .run = gather_one_hots},
      {.name = "tie-embeddings",
       .summary = "Multiply by an embedding's own table, where the weights are tied",
       .run = tie_embeddings},
      {.name = "raise-activations", .summary = "Raise decomposed SiLU and hard swish", .run = raise_activations},
      {.name = "raise-composites",
       .summary = "Raise decomposed GELU, layer norm and RMS norm",
       .run = raise_composites},
      {.name = "raise-attention",
       .summary = "Raise attention and RoPE, and fuse the projections that feed them",
       .run = raise_attention},
      {.name = "sink-transposes", .summary = "Move transposes down until they cancel", .run = sink_transposes},
      {.name = "repeat-centring",
       .summary = "Subtract a batch norm's mean again in place of storing the difference",
       .run = repeat_centring},
      {.name = "count-trips",
       .summary = "Show how many trips each counted loop makes",
       .run = [](Program& program) { annotate_trip_counts(program.body()); }},
      {.name = "unroll-loops",
       .summary = "Replace very short loops by copies of their bodies",
       .run = [](Program& program) { unroll_loops(program.body()); }},
      {.name = "quantize-layers",
       .summary = "Quantise matmuls and 1x1 convolutions by a constant; by default, to int8",
       .run = [](Program& program) { quantize_layers(program, {.dtype = DType::I8}); }},
      {.name = "lower-to-bf16",
       .summary = "Keep weights and activations in bf16",
       .run = [](Program& program) { lower_precision(program, DType::BF16); }},
      {.name = "lower-to-f16",
       .summary = "Keep weights and activations in f16",
       .run = [](Program& program) { lower_precision(program, DType::F16); }},
  };
  return dialect;
}

}  // namespace pirogue::tensor
