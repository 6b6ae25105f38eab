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
  if (!c.flag("training_mode") && c.flag("spatial", true) && x.rank() > 1) {
    // As one op, so that it can still be trained.
    return {c[0].apply(tensor::kBatchNormOp, {c[1], c[2], c[3], c[4]}, {{kEpsilonAttr, epsilon(c)}})};
  }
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

bool is_row_of(const Term& parameter, const Term& x) {
  if (!parameter.type().has_rank() || parameter.rank() != 1) return false;
  const Dim& size = parameter.type().dim(0);
  return (size.is_constant() && size != 1) || (x.type().has_rank() && provably_equal(size, x.type().dim(-1)));
}

/// A layer norm, or an RMS norm, which subtracts no mean and adds no bias.
struct RowNorm {
  bool is_centred = true;
  double epsilon = 0;
  Ints axes = {-1};

  /// In the dtype of `x`, or in f32 for a half type.
  Term operator()(const Term& x, const Term& given_scale, const std::optional<Term>& given_bias = std::nullopt) const {
    const Term wide = x.widened(), scale = wide.like(given_scale);
    const Term bias = given_bias ? wide.like(*given_bias) : scale.filled({scale.shape()}, 0);
    if (axes.size() == 1 && is_row_of(scale, x) && is_row_of(bias, x)) return of_rows(x, scale, bias);
    const Term y = standardized(wide.flatten(axes[0])).reshape({x.shape()}) * scale;
    return is_centred ? y + bias : y;
  }
  Term standardized(const Term& rows) const {
    return of_rows(rows, rows.filled({rows.size(-1)}, 1), rows.filled({rows.size(-1)}, 0));
  }
  Term mean(const Term& x) const {
    const Term y = x.widened().reduce(Reduction::Mean, axes);
    return is_centred ? y : y.filled({y.shape()}, 0);
  }
  Term inverse_deviation(const Term& x) const {
    const Term centred = x.widened() - mean(x);
    return 1 / sqrt((centred * centred).reduce(Reduction::Mean, axes) + epsilon);
  }

 private:
  Term of_rows(const Term& x, const Term& scale, const Term& bias) const {
    return is_centred ? x.apply(tensor::kLayerNormOp, {scale, bias}, {{kEpsilonAttr, epsilon}})
                      : x.apply(tensor::kRmsNormOp, {scale}, {{kEpsilonAttr, epsilon}});
  }
};

Term standardized_rows(const Call& c, const Term& rows) { return RowNorm{.epsilon = epsilon(c)}.standardized(rows); }

Terms instance_normalization(Call& c) {
  const Term x = c[0].widened(), y = standardized_rows(c, x.flatten(2)).reshape({x.shape()});
  return {c[0].like(y * per_channel(c, 1, x) + per_channel(c, 2, x))};
}

DType stash_type(const Call& c) { return c.dtype("stash_type", DType::F32); }

/// The input, in f64 if `stash_type` asks for that. Half types are computed in f32 anyway.
Term stashed(const Call& c) { return stash_type(c) == DType::F64 ? c[0].cast(DType::F64) : c[0]; }

// Before opset 21, the scale and the bias are per group.
Terms group_normalization(Call& c) {
  const Term x = stashed(c).widened();
  const int64_t groups = c.positive("num_groups");
  const Term rows = standardized_rows(c, x.reshape({x.size(0), groups, x.flatten(1).size(1) / groups}));
  const Term y = c.opset() < 21 ? rows : rows.reshape({x.shape()});
  return {c[0].like(y * per_channel(c, 1, y) + per_channel(c, 2, y)).reshape({x.shape()})};
}

Ints normalized_axes(const Call& c) {
  const int64_t axis = c.integer("axis", -1);
  return axis == -1 ? Ints{-1} : tensor::iota(c[0].type().axis(axis), c[0].rank());
}

Terms layer_normalization(Call& c) {
  const RowNorm norm{.epsilon = epsilon(c), .axes = normalized_axes(c)};
  const Term x = stashed(c);
  return {c[0].like(norm(x, c[1], c.optional(2))), norm.mean(x).cast(stash_type(c)),
          norm.inverse_deviation(x).cast(stash_type(c))};
}

// The result has the scale's dtype. Only SimplifiedLayerNormalization has the second output.
Terms rms_normalization(Call& c) {
  const RowNorm norm{.is_centred = false, .epsilon = epsilon(c), .axes = normalized_axes(c)};
  const Term x = c[0].dtype() == c[1].dtype() ? stashed(c) : stashed(c).widened();
  return {c[1].like(norm(x, c[1])), norm.inverse_deviation(x).cast(stash_type(c))};
}

double microsoft_epsilon(const Call& c) { return c.real("epsilon", 1e-12F); }

template <bool kIsCentred>
Terms skip_layer_normalization(Call& c) {
  const RowNorm norm{.is_centred = kIsCentred, .epsilon = microsoft_epsilon(c)};
  const size_t bias = kIsCentred ? 4 : 3;
  Term sum = c[0].widened() + c[1].widened();
  if (c.has(bias)) sum = sum + c[bias].widened();
  sum = sum.reshape({c[0].shape()});
  return {c[0].like(norm(sum, c[2], kIsCentred ? c.optional(3) : std::nullopt)), norm.mean(sum).cast(DType::F32),
          norm.inverse_deviation(sum).cast(DType::F32), c[0].like(sum)};
}

// The second output counts the ones in each row of the mask.
Terms embed_layer_normalization(Call& c) {
  enum Input : uint8_t { kIds, kSegmentIds, kWords, kPositions, kSegments, kScale, kBias, kMask, kPositionIds };
  if (c.integer("mask_index_type", 0) != 1) c.refuse_if_set({"mask_index_type"});
  const Term ids = c[kIds].with_rank(2);
  const auto embedded = [&](Input table, const Term& indices) { return c[table].with_rank(2).take(indices).widened(); };
  Term sum = embedded(kWords, ids) + embedded(kPositions, c.optional(kPositionIds).value_or(ids.places(1)));
  if (c.has(kSegmentIds) || c.has(kSegments)) sum = sum + embedded(kSegments, c[kSegmentIds]);
  sum = sum.reshape({ids.shape(), c[kWords].size(1)});
  const Term lengths =
      c.has(kMask) ? (c[kMask].with_rank(2) == 1).cast(DType::I32).reduce(Reduction::Sum, {1}).reshape({ids.size(0)})
                   : c.scalar(DType::I32, 0).broadcast({ids.size(0)});
  return {c[kWords].like(RowNorm{.epsilon = microsoft_epsilon(c)}(sum, c[kScale], c[kBias])), lengths,
          c[kWords].like(sum)};
}

Terms lp_normalization(Call& c) {
  const int64_t order = c.integer("p", 2);
  if (order != 1 && order != 2) c.refuse("p");
  const Term x = c[0].widened(), sum = (order == 1 ? abs(x) : x * x).reduce(Reduction::Sum, {c.integer("axis", -1)});
  return {c[0].like(select(sum == 0, 0, x / (order == 1 ? sum : sqrt(sum))))};
}

Terms mean_variance_normalization(Call& c) {
  const Ints axes = c.has("axes") ? c.integers("axes") : c.flag("across_channels") ? Ints{0, 1, 2, 3} : Ints{0, 2, 3};
  const Term x = c[0].widened(), centred = x - x.reduce(Reduction::Mean, axes);
  if (!c.flag("normalize_variance", true)) return {c[0].like(centred)};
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
  return {
      {"BatchNormalization", batch_normalization, 5, "epsilon momentum spatial training_mode"},
      {"InstanceNormalization", instance_normalization, 3, "epsilon"},
      {"GroupNormalization", group_normalization, 3, "epsilon num_groups stash_type"},
      {"LayerNormalization", layer_normalization, 3, "axis epsilon stash_type"},
      {"RMSNormalization", rms_normalization, 2, "axis epsilon stash_type"},
      // ONNX Runtime registers this one in the standard domain.
      {"SimplifiedLayerNormalization", rms_normalization, 2, "axis epsilon stash_type"},
      {"SkipLayerNormalization", skip_layer_normalization<true>, 5, "epsilon", kMicrosoft},
      {"SkipSimplifiedLayerNormalization", skip_layer_normalization<false>, 4, "epsilon", kMicrosoft},
      {"EmbedLayerNormalization", embed_layer_normalization, 9, "epsilon mask_index_type", kMicrosoft},
      {"LpNormalization", lp_normalization, 1, "axis p"},
      {"MeanVarianceNormalization", mean_variance_normalization, 1, "across_channels axes epsilon normalize_variance"},
      {"LRN", local_response_normalization, 1, "alpha beta bias size"}};
}

}  // namespace pirogue::onnx::reading
