// Normalisations.

#include "dialects/tensor/margins.h"
#include "dialects/tensor/ops.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

double epsilon(const Call& c) { return c.real("epsilon", 1e-5F); }

/// Input `input`, in the dtype of `x`, and shaped to broadcast from its axis 1 on.
Term per_channel(const Call& c, size_t input, const Term& x) {
  const Term given = x.like(c[input]);
  return c.flag("spatial", true) ? given.unsqueeze(tensor::iota(1, x.rank() - 1)) : given;
}

// Lowered to one multiply and one add, which fold into a preceding convolution.
Terms batch_normalization(Call& c) {
  const Term x = c[0].widened();
  if (c.opset() < 14 && (c.wants(1) || c.wants(2))) c.refuse_because("training is supported from opset 14 on");
  const auto normalized = [&](const Term& mean, const Term& variance) {
    const Term scale = per_channel(c, 1, x) / sqrt(variance + epsilon(c));
    return c[0].like(x * scale + (per_channel(c, 2, x) - mean * scale));
  };
  if (!c.flag("training_mode")) return {normalized(per_channel(c, 3, x), per_channel(c, 4, x))};
  Ints others = tensor::iota(0, x.rank());
  std::erase(others, 1);
  const Term mean = x.reduce(Reduction::Mean, others), centred = x - mean,
             variance = (centred * centred).reduce(Reduction::Mean, others);
  const double momentum = c.real("momentum", 0.9F);
  const auto running = [&](const Term& old, const Term& now) {
    return old.like(x.like(old) * momentum + now.flatten() * (1 - momentum));
  };
  return {normalized(mean, variance), running(c[3], mean), running(c[4], variance)};
}

Term standardized_rows(const Call& c, const Term& rows) {
  const Term width = rows.size(-1);
  return rows.apply(tensor::kLayerNormOp, {rows.filled({width}, 1), rows.filled({width}, 0)},
                    {{kEpsilonAttr, epsilon(c)}});
}

Terms instance_normalization(Call& c) {
  const Term x = c[0].widened(), y = standardized_rows(c, x.flatten(2)).reshape({x.shape()});
  return {c[0].like(y * per_channel(c, 1, x) + per_channel(c, 2, x))};
}

/// The input, in the wider of its own dtype and `stash_type`.
Term stashed(const Call& c) {
  return c.dtype("stash_type", DType::F32) == DType::F64 ? c[0].cast(DType::F64) : c[0].widened();
}

// Before opset 21, the scale and the bias are per group.
Terms group_normalization(Call& c) {
  const Term x = stashed(c);
  const int64_t groups = c.positive("num_groups");
  const Term rows = standardized_rows(c, x.reshape({x.size(0), groups, x.flatten(1).size(1) / groups}));
  const Term y = c.opset() < 21 ? rows : rows.reshape({x.shape()});
  return {c[0].like(y * per_channel(c, 1, y) + per_channel(c, 2, y)).reshape({x.shape()})};
}

Ints normalized_axes(const Call& c) {
  const int64_t axis = c.integer("axis", -1);
  return axis == -1 ? Ints{-1} : tensor::iota(c[0].type().axis(axis), c[0].rank());
}

bool is_row_of(const Term& parameter, const Term& x) {
  if (!parameter.type().has_rank() || parameter.rank() != 1) return false;
  const Dim& size = parameter.type().dim(0);
  return (size.is_constant() && size != 1) || (x.type().has_rank() && provably_equal(size, x.type().dim(-1)));
}

Term layer_normalized(const Call& c, const Term& x) {
  const Ints axes = normalized_axes(c);
  const Term scale = x.like(c[1]), bias = c.has(2) ? x.like(c[2]) : scale.filled({scale.shape()}, 0);
  if (axes.size() == 1 && is_row_of(scale, x) && is_row_of(bias, x)) {
    return (is_half(c[0].dtype()) && x.dtype() == DType::F32 ? c[0] : x)
        .apply(tensor::kLayerNormOp, {scale, bias}, {{kEpsilonAttr, epsilon(c)}});
  }
  return standardized_rows(c, x.flatten(axes[0])).reshape({x.shape()}) * scale + bias;
}

Terms layer_normalization(Call& c) {
  const Term x = stashed(c), mean = x.reduce(Reduction::Mean, normalized_axes(c)), centred = x - mean;
  const Term deviation = sqrt((centred * centred).reduce(Reduction::Mean, normalized_axes(c)) + epsilon(c));
  const DType dtype = c.dtype("stash_type", DType::F32);
  return {c[0].like(layer_normalized(c, x)), mean.cast(dtype), (1 / deviation).cast(dtype)};
}

Terms rms_normalization(Call& c) {
  const Term x = stashed(c);
  return {c[1].like(x / sqrt((x * x).reduce(Reduction::Mean, normalized_axes(c)) + epsilon(c))) * c[1]};
}

Terms lp_normalization(Call& c) {
  const int64_t order = c.integer("p", 2);
  if (order != 1 && order != 2) c.refuse("p");
  const Term x = c[0].widened(), sum = (order == 1 ? abs(x) : x * x).reduce(Reduction::Sum, {c.integer("axis", -1)});
  return {c[0].like(select(sum == 0, 0, x / (order == 1 ? sum : sqrt(sum))))};
}

Terms mean_variance_normalization(Call& c) {
  const Ints axes = c.has("axes") ? c.integers("axes") : Ints{0, 2, 3};
  const Term x = c[0].widened(), centred = x - x.reduce(Reduction::Mean, axes);
  return {c[0].like(centred / (sqrt((centred * centred).reduce(Reduction::Mean, axes)) + c.real("epsilon", 1e-9F)))};
}

// A pooling over the channels, viewed as the height of a one-channel image.
Terms local_response_normalization(Call& c) {
  const Term x = c[0].widened(), squares = (x * x).unsqueeze({1, -1}).flatten(3);
  const int64_t size = c.positive("size");
  const Term padded = pad_with(squares, c.list({0, 0, (size - 1) / 2, 0}), c.list({0, 0, size / 2, 0}), x.like(0));
  const Term means = padded.apply(
      tensor::kPoolOp, {}, {{kKindAttr, Reduction::Mean}, {kKernelAttr, Ints{size, 1}}, {kStridesAttr, Ints{1, 1}}});
  return {c[0].like(
      x * pow(c.real("bias", 1) + c.real("alpha", 1e-4F) * means.reshape({x.shape()}), -c.real("beta", 0.75)))};
}

}  // namespace

Rows normalization_rows() {
  return {{"BatchNormalization", batch_normalization, 5, "epsilon momentum spatial training_mode"},
          {"InstanceNormalization", instance_normalization, 3, "epsilon"},
          {"GroupNormalization", group_normalization, 3, "epsilon num_groups stash_type"},
          {"LayerNormalization", layer_normalization, 3, "axis epsilon stash_type"},
          {"RMSNormalization", rms_normalization, 2, "axis epsilon stash_type"},
          {"LpNormalization", lp_normalization, 1, "axis p"},
          {"MeanVarianceNormalization", mean_variance_normalization, 1, "axes epsilon"},
          {"LRN", local_response_normalization, 1, "alpha beta bias size"}};
}

}  // namespace pirogue::onnx::reading
