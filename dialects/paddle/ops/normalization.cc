// Normalisations over the channels of an image.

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
  };
}

}  // namespace pirogue::paddle
