// Losses and metrics.

#include <bit>

#include "dialects/paddle/ops/segments.h"
#include "dialects/paddle/terms.h"
#include "dialects/tensor/elementary.h"
#include "dialects/tensor/flat_indices.h"
#include "dialects/tensor/gradient.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

Values bce(Lowering& l) {
  const Term x = term(l, "X"), label = term(l, "Label");
  const auto bounded_log = [](Term p) { return max(log(p), -100); };
  const Term p = x.checked((x >= 0) & (x <= 1), "a probability is outside [0, 1]");
  return {(label - 1) * bounded_log(1 - p) - label * bounded_log(p)};
}

Values sigmoid_cross_entropy(Lowering& l) {
  const Term x = term(l, "X"), label = term(l, "Label"), softplus_term = softplus(min(-x, x));
  Term loss = max(x, 0) - x * label + softplus_term;
  if (l.optional_input("pos_weight")) {
    // Paddle 3 weights all of log(1 + exp(-x)); Paddle 2.6 weights only log(1 + exp(-|x|)).
    const Term extra = term(l, "pos_weight") - 1;
    loss = loss + extra * (l.flag("weighs_positives") ? softplus(-x) : softplus_term);
  }
  const Term counts = label != l.integer("ignore_index");
  loss = select(counts, loss, 0.0);
  return {l.flag("normalize") ? loss / max(counts.cast(x.dtype()).total(Reduction::Sum), 1e-5) : loss};
}

/// The elements of `x` that `labels` select on `axis`, and a mask of those that are not ignored.
std::pair<Term, Term> labelled_elements(Lowering& l, Term x, Term labels, int64_t axis) {
  labels = labels.cast(DType::I64);
  if (labels.rank() < x.rank()) labels = labels.unsqueeze({axis});
  const Term counts = labels != l.integer("ignore_index");
  return {gather_elements(x, select(counts, labels, 0.0), axis, false), counts};
}

Term cross_entropy_of(Lowering& l, Term p, int64_t axis) {
  // Paddle clamps an infinite logarithm.
  const auto neg_log = [](Term x) { return min(-log(x), 1e20); };
  const Term label = term(l, "Label");
  if (l.flag("soft_label")) return (label * neg_log(p)).reduce(Reduction::Sum, {axis});
  const auto [chosen, counts] = labelled_elements(l, p, label, axis);
  return select(counts, neg_log(chosen), 0.0);
}

Values cross_entropy(Lowering& l) {
  const Term x = term(l, "X"), loss = cross_entropy_of(l, x, -1);
  return {term(l, "Label").rank() < x.rank() ? loss.squeeze({-1}) : loss};
}

Values softmax_with_cross_entropy(Lowering& l) {
  const int64_t axis = l.integer("axis");
  Term p = term(l, "Logits");
  // Paddle clamps each logit to within 64 of the largest, which bounds the loss.
  if (l.flag("use_softmax")) {
    p = max(p - p.reduce(Reduction::Max, {axis}), -64).apply(tensor::kSoftmaxOp, {}, {{kAxisAttr, axis}});
  }
  return {p, cross_entropy_of(l, p, axis)};
}

// The gradient of the unclamped loss, so a clamped logit still gets one.
Values softmax_with_cross_entropy_gradient(const tensor::Backward& g) {
  Lowering l(g.x().builder(), g.op());
  const int64_t axis = l.integer("axis");
  const Term p = g.y(0), dy = g.dy(1);
  Term label = term(l, "Label"), wanted = label, weight = dy;
  if (!l.flag("soft_label")) {
    label = label.cast(DType::I64);
    if (label.rank() < p.rank()) label = label.unsqueeze({axis});
    wanted = p.like(label == label.with(tensor::along_axis(l, p.places(axis), p.type().axis(axis), p.rank())));
    weight = select(label == l.integer("ignore_index"), 0, dy);
  }
  const Term of_label = l.flag("soft_label") ? -dy * log(p) : label;
  if (!l.flag("use_softmax")) return {g.dy(0) - select(wanted == 0, 0, weight * wanted / p), of_label};
  Term of_logits = weight * ((l.flag("soft_label") ? p * wanted.reduce(Reduction::Sum, {axis}) : p) - wanted);
  if (!tensor::is_zeros(g.dy(0))) of_logits = of_logits + p * (g.dy(0) - (g.dy(0) * p).reduce(Reduction::Sum, {axis}));
  return {of_logits, of_label};
}

/// Applies the attribute `reduction`. A mean is over `count`.
Term reduced(Lowering& l, Term losses, Term count) {
  const std::string& how = l.text("reduction");
  if (how == "none") return losses;
  if (how == "sum") return losses.total(Reduction::Sum);
  if (how != "mean") l.refuse("reduction");
  return losses.total(Reduction::Sum) / count;
}

Values nll(Lowering& l) {
  const Term x = term(l, "X"), label = term(l, "Label").cast(DType::I64).unsqueeze({1});
  const auto [chosen, counts] = labelled_elements(l, x, label, 1);
  Term weights = counts.cast(x.dtype());
  if (l.optional_input("Weight")) weights = weights * term(l, "Weight").gather(select(counts, label, 0.0));
  const Term losses = select(counts, -chosen * weights, 0.0).squeeze({1}), total = weights.total(Reduction::Sum);
  return {reduced(l, losses, select(total == 0, 1.0, total)), l.text("reduction") == "none" ? x.like(0) : total};
}

Values kl_divergence(Lowering& l) {
  const Term x = term(l, "X"), target = term(l, "Target");
  const Term losses =
      l.flag("log_target") ? exp(target) * (target - x) : select(target <= 0, 0.0, target * (log(target) - x));
  if (l.text("reduction") == "batchmean") return {losses.total(Reduction::Sum) / max(x.size(0), 1).cast(x.dtype())};
  return {reduced(l, losses, x.count().cast(x.dtype()))};
}

Values huber(Lowering& l) {
  const double delta = l.real("delta");
  const Term residual = term(l, "Y") - term(l, "X"), size = abs(residual);
  return {select(size <= delta, 0.5 * size * size, delta * (size - 0.5 * delta)), residual};
}

Values log_loss(Lowering& l) {
  const Term p = term(l, "Predicted"), label = term(l, "Labels");
  return {(label - 1) * log(1 - p + l.real("epsilon")) - label * log(p + l.real("epsilon"))};
}

Values label_smooth(Lowering& l) {
  const Term x = term(l, "X");
  const Term prior = l.optional_input("PriorDist") ? term(l, "PriorDist").flatten() : 1 / x.size(-1).cast(x.dtype());
  return {(1 - l.real("epsilon")) * x + l.real("epsilon") * prior};
}

Values accuracy(Lowering& l) {
  const Term guesses = term(l, "Indices"), total = guesses.size(0).cast(DType::I32);
  const Term hits = guesses == term(l, "Label").cast(guesses.dtype()).flatten().unsqueeze({1});
  const Term correct = hits.reduce(Reduction::Max, {1}).cast(DType::I32).total(Reduction::Sum);
  return {correct.cast(DType::F32) / max(total, 1).cast(DType::F32), correct, total};
}

// ArcFace's margins, on the cosine of the labelled class.
Values margin_cross_entropy(Lowering& l) {
  if (l.integer("nranks") != 1) l.refuse("nranks");
  const Term given = term(l, "Logits", 2), x = given.widened(),
             labels = term(l, "Label").cast(DType::I64).flatten().unsqueeze({1});
  const Term moved = cos(l.real("margin1") * acos(x) + l.real("margin2")) - l.real("margin3");
  const Term logits = select(x.places(1) == labels, moved, x) * l.real("scale"),
             shifted = logits - logits.reduce(Reduction::Max, {1});
  const Term logarithms = shifted - log(exp(shifted).reduce(Reduction::Sum, {1}));
  return {given.like(exp(logarithms)), given.like(-gather_elements(logarithms, labels, 1, false))};
}

/// The nodes on each label's path, or -1 past its end, and the turn at each. The default tree is a binary heap.
std::pair<Term, Term> tree_paths(Lowering& l) {
  if (l.optional_input("PathTable")) return {term(l, "PathTable", 2).cast(DType::I64), term(l, "PathCode", 2)};
  const int64_t classes = l.integer("num_classes");
  if (classes < 2 || classes > INT32_MAX) l.refuse("num_classes");
  const Term leaves = term(l, "Label").cast(DType::I64).flatten().unsqueeze({1}) + classes;
  const Term nodes = shift_bits(leaves, leaves.iota(std::bit_width(static_cast<uint64_t>(classes - 1))), false);
  return {nodes / 2 - 1, nodes % 2};
}

// As in Paddle, each step past the end of a path adds log 2.
Values hierarchical_sigmoid(Lowering& l) {
  const auto [nodes, turns] = tree_paths(l);
  const Term x = term(l, "X", 2), used = max(nodes, 0);
  Term logits = matmul(term(l, "W", 2).take(used), x.unsqueeze({2})).squeeze({2});
  if (const auto bias = optional_term(l, "Bias")) logits = logits + bias->flatten().take(used);
  logits = select(nodes >= 0, clamp(logits, -40, 40), 0);
  return {(softplus(logits) - x.like(turns != 0) * logits).reduce(Reduction::Sum, {1})};
}

// Levenshtein's table, a row at a time. A running minimum accounts for the insertions.
Values edit_distance(Lowering& l) {
  const Term guesses = term(l, "Hyps", 2), truths = term(l, "Refs", 2), columns = truths.iota(truths.size(1) + 1);
  const Term guess_lengths = checked_lengths(l, "HypsLength", guesses.size(1)).unsqueeze({1});
  const Term truth_lengths = checked_lengths(l, "RefsLength", truths.size(1)).unsqueeze({1});
  const Term last =
      repeat(guesses.size(1), {columns.broadcast({truths.size(0), 1})}, [&](const Term& step, const Terms& state) {
        const Term above = state[0], differs = above.like(guesses.take(step.flatten(), 1) != truths);
        const Term best =
            concat({above.slice(1, 0, 1) + 1, min(above.from(1, 1) + 1, above.slice(1, 0, -1) + differs)}, 1);
        const Term row =
            (best - columns).apply(tensor::kScanOp, {}, {{kKindAttr, Reduction::Min}, {kAxisAttr, 1}}) + columns;
        return Terms{select(step < guess_lengths, row, above)};
      })[0];
  const Term distances = last.take_in_rows(truth_lengths).cast(DType::F32);
  return {truths.size(0).flatten(), l.flag("normalized") ? distances / distances.like(truth_lengths) : distances};
}

}  // namespace

Rows loss_rows() {
  const AttrDef as_vector = {kScalarAsVector, false}, ignored = {"ignore_index", -100}, soft = {"soft_label", false};
  const AttrDef reduction = {"reduction", "mean"};
  return {
      {"bce_loss", {"X", "Label"}, {"Out"}, {}, bce},
      {"sigmoid_cross_entropy_with_logits",
       {"X", "Label", "pos_weight"},
       {"Out"},
       {ignored, {"normalize", false}, {"weighs_positives", false}},
       sigmoid_cross_entropy,
       {"(X, Label, pos_weight?) {weighs_positives==true}", "{-weighs_positives}"}},
      {"cross_entropy", {"X", "Label"}, {"Y"}, {soft, ignored}, cross_entropy, {"-"}},
      {"cross_entropy2",
       {"X", "Label"},
       {"Y"},
       {soft, ignored},
       cross_entropy,
       {"-", "{-soft_label} -> XShape, MatchX"}},
      {"softmax_with_cross_entropy",
       {"Logits", "Label"},
       {"Softmax", "Loss"},
       {soft, ignored, {"use_softmax", true}, {"axis", -1}},
       softmax_with_cross_entropy,
       {"cross_entropy_with_softmax {numeric_stable_mode~true}"},
       "",
       tensor::gradient_by<softmax_with_cross_entropy_gradient>},
      {"nll_loss",
       {"X", "Label", "Weight"},
       {"Out", "Total_weight"},
       {ignored, reduction, as_vector},
       nll,
       {"(X, Label, Weight?) {ignore_index:i64}", "{ignore_index:i64}"}},
      {"kldiv_loss",
       {"X", "Target"},
       {"Loss"},
       {reduction, {"log_target", false}, as_vector},
       kl_divergence,
       {"", "{-log_target}"}},
      {"huber_loss", {"X", "Y"}, {"Out", "Residual"}, {{"delta", Kind::Float}}, huber},
      {"log_loss", {"Predicted", "Labels"}, {"Loss"}, {{"epsilon", Kind::Float}}, log_loss},
      {"label_smooth", {"X", "PriorDist"}, {"Out"}, {{"epsilon", 0.0}}, label_smooth, {"(X, PriorDist?)"}},
      {"accuracy", {"Out", "Indices", "Label"}, {"Accuracy", "Correct", "Total"}, {as_vector}, accuracy},
      {"margin_cross_entropy",
       {"Logits", "Label"},
       {"Softmax", "Loss"},
       {{"nranks", 1}, {"margin1", 1.0}, {"margin2", 0.5}, {"margin3", 0.0}, {"scale", 64.0}},
       margin_cross_entropy,
       read_only()},
      {"hierarchical_sigmoid",
       {"X", "Label", "W", "Bias", "PathTable", "PathCode"},
       {"Out"},
       {{"num_classes", 2}},
       hierarchical_sigmoid,
       read_only("hsigmoid_loss(X, Label, W, Bias?, PathTable?, PathCode?)")},
      {"edit_distance",
       {"Hyps", "Refs", "HypsLength", "RefsLength"},
       {"SequenceNum", "Out"},
       {{"normalized", false}},
       edit_distance},
  };
}

}  // namespace pirogue::paddle
