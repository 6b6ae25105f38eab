#pragma once

#include "tools/api/graph.h"

/// Losses, optimizers and schedules. They are built from the graph's own ops, so a whole step is one program.
namespace pirogue::training {

/// The mean over all rows, for logits[..., class] and integer labels[...]. A row with a negative label is left out.
Term cross_entropy(const Term& logits, const Term& labels);
/// The mean over the batch, for logits[batch, step, class] and labels[batch, token], of which row `i` has `lengths[i]`.
/// By default every step counts. A label that is too long for its steps costs 0.
Term ctc_loss(const Term& logits, const Term& labels, const Term& lengths, const std::optional<Term>& steps = {},
              int64_t blank = 0);
Term mean_squared_error(const Term& found, const Term& wanted);
/// For a model that ends in a softmax. A probability of 0 gives a finite logit.
Term logits_of(const Term& probabilities);

/// Factors of a learning rate, in f32, for a step that `Graph::steps` gives.
/// From 1 / `count` up to 1 in `count` steps.
Term warmup(const Term& step, int64_t count);
/// From 1 down to 0 in `count` steps, along half a cosine.
Term cosine_decay(const Term& step, int64_t count);
/// `factor` once more after each `every` steps.
Term step_decay(const Term& step, int64_t every, double factor);

/// The formulas are those of PyTorch's optimizers of these names.
struct Optimizer {
  enum Method : uint8_t { Sgd, Adam, AdamW };

  Method method = Sgd;
  /// A number, or a term with one element.
  Term rate = 1e-3;
  /// For SGD.
  double momentum = 0;
  bool nesterov = false;
  /// For Adam and AdamW.
  double beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8;
  /// AdamW shrinks the weights by it, and the others add it to the gradients.
  double weight_decay = 0;
  /// Bounds on each element of a gradient, and then on the norm of all gradients together.
  std::optional<double> clip_value = {}, clip_norm = {};
};

/// Has each call take one step down the gradient of `loss`. `weights` are state variables, by their names. The
/// optimizer's own are named `NAME@VELOCITY`, or `NAME@MOMENT1` and `NAME@MOMENT2`.
void minimize(Graph& graph, const Term& loss, const std::map<std::string, Term>& weights, const Optimizer& optimizer);

}  // namespace pirogue::training
