// Losses over classes.

#include "dialects/attributes.h"
#include "translator/onnx/read/softmax.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

/// `scores` are the logarithms of probabilities, with the classes on axis 1.
Term negative_log_likelihood(const Call& c, const Term& scores) {
  const Term labels = c[1].cast(DType::I64), rows = scores.move_axis(1, -1).flatten(0, -2);
  const Term counts = c.has("ignore_index") ? labels != labels.integer(c.integer("ignore_index"))
                                            : c.scalar(DType::Bool, 1).broadcast({labels.shape()});
  const Term classes = rows.places(1).take(select(counts, labels, 0));
  const Term weights = select(counts, c.has(2) ? scores.like(c[2]).take(classes) : scores.like(1), 0);
  const Term picked = rows.take_in_rows(classes.flatten().unsqueeze({1})).reshape({labels.shape()});
  const Term losses = select(counts, -picked * weights, 0);
  const std::string_view reduction = c.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return c[0].like(losses);
  return c[0].like(reduction == "sum" ? losses.total(Reduction::Sum)
                                      : losses.total(Reduction::Sum) / weights.total(Reduction::Sum));
}

Terms likelihood_loss(Call& c) { return {negative_log_likelihood(c, c[0].widened())}; }

Terms cross_entropy_loss(Call& c) {
  const Term scores = log_softmax(c[0].widened(), 1);
  return {negative_log_likelihood(c, scores), c[0].like(scores)};
}

}  // namespace

Rows loss_rows() {
  return {{"NegativeLogLikelihoodLoss", likelihood_loss, 3, "ignore_index reduction"},
          {"SoftmaxCrossEntropyLoss", cross_entropy_loss, 3, "ignore_index reduction"}};
}

}  // namespace pirogue::onnx::reading
