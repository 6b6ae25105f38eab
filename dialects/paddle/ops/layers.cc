// Matmuls, normalisations and dropout.

#include "dialects/paddle/lowering.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

Value* build_matmul(Lowering& l, std::string_view transpose_x, std::string_view transpose_y) {
  return l(tensor::kMatmulOp, {l.input("X"), l.input("Y")},
           {{kTransposeLeftAttr, l.flag(transpose_x)}, {kTransposeRightAttr, l.flag(transpose_y)}});
}

Values matmul_v2(Lowering& l) { return {build_matmul(l, "trans_x", "trans_y")}; }

Values matmul(Lowering& l) {
  if (l.integer("head_number") != 1) l.refuse("head_number");
  Value* result = build_matmul(l, "transpose_X", "transpose_Y");
  return {l.real("alpha") == 1 ? result : l(tensor::kMulOp, {result, l.number(result, l.real("alpha"))})};
}

Values mul(Lowering& l) {
  Value *x = l.input("X"), *y = l.input("Y");
  const int64_t x_split = l.integer("x_num_col_dims"), y_split = l.integer("y_num_col_dims");
  if (x_split < 1) l.refuse("x_num_col_dims");
  if (y_split < 1) l.refuse("y_num_col_dims");
  Value* matrix =
      l(tensor::kFlattenOp, {l(tensor::kFlattenOp, {y}, {{kFirstAttr, y_split}})}, {{kLastAttr, y_split - 1}});
  Value* result = l(tensor::kMatmulOp, {l(tensor::kFlattenOp, {x}, {{kFirstAttr, x_split}}), matrix});
  if (y->type().rank() == y_split + 1) return {result};
  Value* shape = l(tensor::kConcatOp, {tensor::sizes_of(l, x, tensor::iota(0, x_split)),
                                       tensor::sizes_of(l, y, tensor::iota(y_split, y->type().rank()))});
  return {l(tensor::kReshapeOp, {result, shape})};
}

DType statistics_dtype(const Value* x) { return wide(x->dtype()); }

// Lowered to x * k + c, which folds into a preceding convolution or matmul.
Values batch_norm(Lowering& l) {
  const DType dtype = statistics_dtype(l.input("X"));
  Value* x = tensor::cast(l, l.input("X"), dtype);
  const int64_t rank = x->type().rank();
  const int64_t axis = x->type().axis(is_channels_last(l, "data_layout") ? -1 : 1);
  const auto per_channel = [&](std::string_view slot) {
    return tensor::along_axis(l, tensor::cast(l, l.input(slot), dtype), axis, rank);
  };

  Value *mean = nullptr, *variance = nullptr;
  if (l.flag("use_global_stats") || (l.flag("is_test") && !l.flag("trainable_statistics"))) {
    mean = per_channel("Mean");
    variance = per_channel("Variance");
  } else {
    Ints others = tensor::iota(0, rank);
    std::erase(others, axis);
    mean = tensor::reduce(l, Reduction::Mean, x, others);
    Value* centred = l(tensor::kSubOp, {x, mean});
    variance = tensor::reduce(l, Reduction::Mean, l(tensor::kMulOp, {centred, centred}), others);
  }
  Value* deviation = l(tensor::kSqrtOp, {l(tensor::kAddOp, {variance, l.number(x, l.real("epsilon"))})});
  Value* scale = l(tensor::kDivOp, {l.optional_input("Scale") ? per_channel("Scale") : l.number(x, 1), deviation});
  Value* shift = l(tensor::kSubOp,
                   {l.optional_input("Bias") ? per_channel("Bias") : l.number(x, 0), l(tensor::kMulOp, {mean, scale})});
  return {tensor::cast(l, l(tensor::kAddOp, {l(tensor::kMulOp, {x, scale}), shift}), l.input("X")->dtype())};
}

Values layer_norm(Lowering& l) {
  Value* x = l.input("X");
  Value* rows = l(tensor::kFlattenOp, {x}, {{kFirstAttr, l.integer("begin_norm_axis")}});
  const auto parameter = [&](std::string_view slot, double absent) {
    if (Value* given = l.optional_input(slot)) {
      return tensor::cast(l, l(tensor::kFlattenOp, {given}), statistics_dtype(x));
    }
    return l(tensor::kBroadcastOp, {tensor::scalar(l, statistics_dtype(x), absent), tensor::sizes_of(l, rows, {-1})});
  };
  Value* result =
      l(tensor::kLayerNormOp, {rows, parameter("Scale", 1), parameter("Bias", 0)}, {{kEpsilonAttr, l.real("epsilon")}});
  const bool kept_rank = x->type().has_rank() && x->type().rank() == rows->type().rank();
  return {kept_rank ? result : l(tensor::kReshapeOp, {result, l(tensor::kShapeOp, {x})})};
}

Values dropout(Lowering& l) {
  Value* x = l.input("X");
  const bool is_always_zero = l.real("dropout_prob") == 0 && !l.optional_input("dropout_prob");
  if (!l.flag("is_test") && !is_always_zero) l.refuse("is_test");
  const std::string& mode = l.text("dropout_implementation");
  if (mode == "upscale_in_train") return {x};
  if (mode != "downgrade_in_infer" && mode != "downscale_in_infer") l.refuse("dropout_implementation");
  return {l(tensor::kMulOp,
            {x, l(tensor::kSubOp, {l.number(x, 1), l.scalar(x->dtype(), "dropout_prob", "dropout_prob")})})};
}

}  // namespace

Rows layer_rows() {
  const AttrDef epsilon = {"epsilon", double{1e-5F}}, as_vector = {kScalarAsVector, false};
  const Row batch = {
      "batch_norm",
      {"X", "Scale", "Bias", "Mean", "Variance", "MomentumTensor"},
      {"Y"},
      {epsilon,
       {"data_layout", "NCHW"},
       {"is_test", false},
       {"use_global_stats", false},
       {"trainable_statistics", false}},
      batch_norm,
      {"(X, Mean, Variance, Scale?, Bias?) {data_format=data_layout, momentum~0.9} -> Y, _=Mean, _=Variance, _, _, "
       "_:u8",
       "{momentum~0.9} -> MeanOut=Mean, VarianceOut=Variance, SavedMean, SavedVariance"}};
  // In one process, there is nothing to synchronise.
  Row synchronized = batch;
  synchronized.type = "sync_batch_norm";
  synchronized.spelling = read_only(batch.spelling.paddle3);
  return {
      {"matmul_v2",
       {"X", "Y"},
       {"Out"},
       {{"trans_x", false}, {"trans_y", false}, as_vector},
       matmul_v2,
       {"matmul {transpose_x=trans_x, transpose_y=trans_y}"}},
      {"matmul",
       {"X", "Y"},
       {"Out"},
       {{"transpose_X", false}, {"transpose_Y", false}, {"alpha", 1.0}, {"head_number", 1}, as_vector},
       matmul,
       {"-", "{-head_number}"}},
      {"mul", {"X", "Y"}, {"Out"}, {{"x_num_col_dims", 1}, {"y_num_col_dims", 1}}, mul, {"-"}},
      batch,
      synchronized,
      {"layer_norm",
       {"X", "Scale", "Bias"},
       {"Y"},
       {epsilon, {"begin_norm_axis", 1}},
       layer_norm,
       {"(X, Scale?, Bias?) -> Y, _, _", "-> Mean, Variance"}},
      {"dropout",
       {"X", "Seed", "dropout_prob"},
       {"Out"},
       {{"dropout_prob", 0.5}, {"is_test", false}, {"dropout_implementation", "downgrade_in_infer"}},
       dropout,
       {"(X, Seed?, @dropout_prob) {mode=dropout_implementation, seed~0, fix_seed~false} -> Out, _:u8", "-> Mask:u8"}},
  };
}

}  // namespace pirogue::paddle
