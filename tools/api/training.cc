#include "tools/api/training.h"

#include <cmath>
#include <numbers>

#include "dialects/autodiff/autodiff.h"
#include "dialects/cf/state.h"
#include "dialects/paddle/ops.h"
#include "dialects/tensor/flat_indices.h"
#include "support/text.h"

namespace pirogue::training {
namespace {

void check_integers(const Term& term, std::string_view what) {
  if (!is_integer(term.dtype())) fail("{} are integers, found {}", what, term.type());
}

Term as_floats(const Term& step, int64_t count) {
  if (count < 1) fail("a schedule takes at least one step, found {}", count);
  return step.cast(DType::F32);
}

Terms clipped(Terms gradients, const Optimizer& optimizer) {
  for (const auto& bound : {optimizer.clip_value, optimizer.clip_norm}) {
    if (bound && (std::isnan(*bound) || *bound <= 0)) fail("a bound on gradients must be above 0, found {}", *bound);
  }
  if (const auto bound = optimizer.clip_value) {
    for (Term& gradient : gradients) gradient = clamp(gradient, -*bound, *bound);
  }
  if (const auto bound = optimizer.clip_norm) {
    Terms squares;
    for (const Term& each : gradients) {
      squares.push_back((each * each).total(Reduction::Sum).cast(DType::F64).flatten());
    }
    const Term scale = *bound / max(sqrt(concat(squares).total(Reduction::Sum)), *bound);
    for (Term& gradient : gradients) gradient = gradient * gradient.like(scale);
  }
  return gradients;
}

/// Applies one of Paddle's optimizer ops, whose results are the weight and then its `slots`.
class Update {
 public:
  Update(Graph& graph, const std::string& name, const Term& weight, const Term& gradient, const Term& rate)
      : graph_(graph), name_(name), variables_{weight}, operands_{weight, gradient, weight.like(rate)} {}

  Update& keeping(const char* slot, std::string_view suffix) {
    variables_.push_back(graph_.state(name_ + std::string(suffix), cf::zeros_of(variables_[0].type())));
    return reading(slot, variables_.back());
  }

  Update& reading(const char* slot, const Term& operand) {
    slots_.emplace_back(slot);
    operands_.push_back(operand);
    return *this;
  }

  void apply(std::string_view op, Attributes attributes = {}) {
    attributes.push_back({"slots", slots_});
    const Terms results = graph_.op(op, operands_, attributes);
    for (size_t i = 0; i < variables_.size(); ++i) graph_.update(variables_[i], results[i]);
  }

 private:
  Graph& graph_;
  const std::string& name_;
  Terms variables_, operands_;
  Strings slots_ = {"Param", "Grad", "LearningRate"};
};

void update(Graph& graph, const std::string& name, const Term& weight, const Term& gradient, const Optimizer& o) {
  const bool adds_decay = o.weight_decay != 0 && o.method != Optimizer::AdamW;
  Update update(graph, name, weight, adds_decay ? gradient + weight * o.weight_decay : gradient, o.rate);
  if (o.method != Optimizer::Sgd) {
    const auto power = [&](double beta) { return weight.like(pow(beta, (graph.steps() + 1).cast(DType::F64))); };
    update.keeping("Moment1", "@MOMENT1").keeping("Moment2", "@MOMENT2");
    update.reading("Beta1Pow", power(o.beta1)).reading("Beta2Pow", power(o.beta2));
    update.apply(paddle::kAdamWOp, {{"beta1", o.beta1},
                                    {"beta2", o.beta2},
                                    {"epsilon", o.epsilon},
                                    {"use_global_beta_pow", true},
                                    {"with_decay", o.method == Optimizer::AdamW},
                                    {"coeff", o.weight_decay}});
  } else if (o.momentum != 0) {
    update.keeping("Velocity", "@VELOCITY")
        .apply(paddle::kMomentumOp, {{"mu", o.momentum}, {"use_nesterov", o.nesterov}});
  } else {
    update.apply(paddle::kSgdOp);
  }
}

}  // namespace

Term cross_entropy(const Term& logits, const Term& labels) {
  return with_location("cross_entropy", [&] {
    check_integers(labels, "labels");
    const Term x = logits.widened(), index = labels.with_rank(x.rank() - 1).cast(DType::I64).unsqueeze({-1});
    const Term counts = index >= 0, rows = x.like(counts).total(Reduction::Sum);
    const Term centred = x - x.with(autodiff::stop_gradient(x.builder(), x.reduce(Reduction::Max, {-1})));
    const Term losses = log(exp(centred).reduce(Reduction::Sum, {-1})) - gather_elements(centred, max(index, 0), -1);
    return select(counts, losses, 0).total(Reduction::Sum) / max(rows, 1);
  });
}

Term ctc_loss(const Term& logits, const Term& labels, const Term& lengths, const std::optional<Term>& steps,
              int64_t blank) {
  return with_location("ctc_loss", [&] {
    check_integers(labels, "labels");
    check_integers(lengths, "lengths");
    const Term x = logits.with_rank(3).widened();
    const Term counts = steps ? *steps : x.size(1).broadcast({x.size(0)});
    const Term losses = x.transpose({1, 0, 2}).apply(paddle::kWarpCtcOp, {labels, counts, lengths}, {{"blank", blank}});
    return losses.total(Reduction::Mean);
  });
}

Term mean_squared_error(const Term& found, const Term& wanted) {
  return with_location("mean_squared_error", [&] {
    // Broadcasting [N, 1] against [N] would compare every pair.
    if (!compatible(found.type(), wanted.type())) fail("cannot compare {} with {}", found.type(), wanted.type());
    const Term error = found.widened() - wanted.widened();
    return (error * error).total(Reduction::Mean);
  });
}

Term logits_of(const Term& probabilities) { return log(max(probabilities.widened(), 1e-30)); }

Term warmup(const Term& step, int64_t count) { return min((as_floats(step, count) + 1) / count, 1); }

Term cosine_decay(const Term& step, int64_t count) {
  return ((min(as_floats(step, count) / count, 1) * std::numbers::pi).apply(tensor::kCosOp) + 1) / 2;
}

Term step_decay(const Term& step, int64_t every, double factor) { return pow(factor, as_floats(step / every, every)); }

void minimize(Graph& graph, const Term& loss, const std::map<std::string, Term>& weights, const Optimizer& optimizer) {
  if (weights.empty()) fail("there is no weight to train");
  Terms variables;
  for (const auto& [name, weight] : weights) variables.push_back(weight);
  const Terms gradients = clipped(graph.gradient({loss}, variables), optimizer);
  auto gradient = gradients.begin();
  for (const auto& entry : weights) {
    with_location(quote(entry.first), [&] { update(graph, entry.first, entry.second, *gradient++, optimizer); });
  }
}

}  // namespace pirogue::training
