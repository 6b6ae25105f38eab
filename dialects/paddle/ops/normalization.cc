// Normalisations, other than batch and layer norms.

#include "dialects/paddle/terms.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

/// x * Scale + Bias along an axis. Either may be absent.
Term scaled(Lowering& l, Term x, int64_t axis) {
  const Ints trailing = tensor::iota(1, x.rank() - x.type().axis(axis));
  if (const auto scale = optional_term(l, "Scale")) x = x * x.like(*scale).flatten().unsqueeze(trailing);
  if (const auto bias = optional_term(l, "Bias")) x = x + x.like(*bias).flatten().unsqueeze(trailing);
  return x;
}

/// For channels first.
Term normalized(Lowering& l, const Term& x, const Term& groups) {
  const Term rows = x.as_real().reshape({x.size(0), groups, x.flatten(1).size(1) / groups});
  const Term result =
      Term::build(tensor::kLayerNormOp, {rows, rows.filled({rows.size(2)}, 1), rows.filled({rows.size(2)}, 0)},
                  {{kEpsilonAttr, l.real("epsilon")}});
  return x.like(scaled(l, result.reshape({x.shape()}), 1));
}

Values group_norm(Lowering& l) {
  const int64_t axis = is_channels_last(l, "data_layout") ? -1 : 1, groups = positive(l, "groups");
  const Term x = term(l, "X").move_axis(axis, 1);
  const Term count = x.size(1).like(groups).checked(x.size(1) % groups == 0, "the channels do not fill the groups");
  return {normalized(l, x, count).move_axis(1, axis)};
}

Values instance_norm(Lowering& l) {
  const Term x = term(l, "X");
  return {normalized(l, x, x.size(1))};
}

Values affine_channel(Lowering& l) { return {scaled(l, term(l, "X"), is_channels_last(l, "data_layout") ? -1 : 1)}; }

Values lrn(Lowering& l) {
  const int64_t axis = is_channels_last(l, "data_format") ? -1 : 1, size = positive(l, "n");
  const Term x = term(l, "X", 4), squares = (x * x).move_axis(axis, 1);
  // A pooling over the channels, viewed as the height of a one-channel image.
  const Term means = Term::build(tensor::kPoolOp, {squares.flatten(2).unsqueeze({1})},
                                 {{kKindAttr, Reduction::Mean},
                                  {kKernelAttr, Ints{size, 1}},
                                  {kStridesAttr, Ints{1, 1}},
                                  {kPadsAttr, Ints{(size - 1) / 2, size / 2, 0, 0}},
                                  {kCountPadsAttr, true}});
  const Term base = l.real("k") + l.real("alpha") * size * means.reshape({squares.shape()}).move_axis(1, axis);
  return {x * pow(base, -l.real("beta")), base};
}

// The newer op names the sizes that it normalises over. The fused one first adds a residual and a bias.
Values rms_norm(Lowering& l) {
  if (l.real("quant_scale") > 0) l.refuse("quant_scale");
  const Term given = term(l, "x");
  const int64_t count = std::ssize(l.ints("normalized_shape"));
  const int64_t first = given.type().axis(count > 0 ? -count : l.integer("begin_norm_axis"));
  Term x = given.widened().flatten(first);
  const auto row = [&](std::string_view slot) { return x.like(term(l, slot)).flatten(); };
  if (const auto residual = optional_term(l, "residual")) {
    x = x + x.like(*residual).flatten(first);
    if (l.optional_input("bias")) x = x + row("bias");
  }
  const Term scale = l.optional_input("norm_weight") ? row("norm_weight") : x.filled({x.size(-1)}, 1);
  Term y = x.apply(tensor::kRmsNormOp, {scale}, {{kEpsilonAttr, l.real("epsilon")}});
  if (l.optional_input("norm_bias")) y = y + row("norm_bias");
  const auto shaped = [&](const Term& rows) { return given.like(rows).reshape({given.shape()}); };
  return {shaped(y), shaped(x), 1 / sqrt((x * x).reduce(Reduction::Mean, {-1}).squeeze({-1}) + l.real("epsilon"))};
}

// Divides by the largest singular value, which power iteration estimates.
Values spectral_norm(Lowering& l) {
  const Term weight = term(l, "Weight"), matrix = weight.move_axis(l.integer("dim"), 0).flatten(1);
  const auto unit = [&](const Term& x) { return x / (sqrt((x * x).total(Reduction::Sum)) + l.real("eps")); };
  const Terms vectors = repeat(weight.integer(l.integer("power_iters")),
                               {term(l, "U").flatten(), term(l, "V").flatten()}, [&](const Term&, const Terms& state) {
                                 const Term v = unit(matmul(state[0], matrix));
                                 return Terms{unit(matmul(matrix, v)), v};
                               });
  return {weight / (vectors[0] * matmul(matrix, vectors[1])).total(Reduction::Sum)};
}

}  // namespace

Rows normalization_rows() {
  const AttrDef epsilon = {"epsilon", double{1e-5F}};
  const std::vector<std::string_view> inputs = {"X", "Scale", "Bias"};
  return {
      {"group_norm",
       inputs,
       {"Y"},
       {epsilon, {"groups", Kind::Int}, {"data_layout", "NCHW"}},
       group_norm,
       {"(X, Scale?, Bias?) {epsilon:f64, data_format=data_layout} -> Y, _, _", "-> Mean, Variance"}},
      {"instance_norm",
       inputs,
       {"Y"},
       {epsilon},
       instance_norm,
       {"(X, Scale?, Bias?) -> Y, _, _", "-> SavedMean, SavedVariance"}},
      {"affine_channel", inputs, {"Out"}, {{"data_layout", "AnyLayout"}}, affine_channel},
      {"lrn",
       {"X"},
       {"Out", "MidOut"},
       {{"n", 5}, {"k", 2.0}, {"alpha", double{1e-4F}}, {"beta", 0.75}, {"data_format", "AnyLayout"}},
       lrn},
      {"rms_norm",
       {"x", "norm_weight", "norm_bias", "residual", "bias"},
       {"out", "residual_out", "inv_var"},
       {epsilon, {"normalized_shape", Ints{}}, {"begin_norm_axis", -1}, {"quant_scale", -1.0}},
       rms_norm,
       read_only(
           "rms_norm(x, norm_weight?) -> out, inv_var or rms_norm(x, bias?, residual?, norm_weight, norm_bias?) or "
           "fused_rms_norm_quant(x, bias?, residual?, norm_weight, norm_bias?) or fused_rms_norm_ext(x, norm_weight) "
           "-> out, inv_var")},
      {"spectral_norm",
       {"Weight", "U", "V"},
       {"Out"},
       {{"dim", 0}, {"power_iters", 1}, {"eps", double{1e-12F}}},
       spectral_norm},
  };
}

}  // namespace pirogue::paddle
