// The training variants of layers. Each row `X_train` replaces `X` in a training program.

#include "dialects/attributes.h"
#include "dialects/paddle/ops/random.h"
#include "dialects/tensor/gradient.h"

namespace pirogue::paddle {
namespace {

/// A batch norm's operands, in f32 at least, with its parameters shaped to broadcast.
class BatchNorm {
 public:
  explicit BatchNorm(Lowering& l)
      : x(term(l, "X").widened()), l_(l), axis_(x.type().axis(is_channels_last(l, "data_layout") ? -1 : 1)) {
    others = tensor::iota(0, x.rank());
    std::erase(others, axis_);
  }

  bool is_frozen() const { return l_.flag("use_global_stats"); }
  Term per_channel(std::string_view slot, double absent = 0) const {
    const auto given = optional_term(l_, slot);
    return given ? x.with(tensor::along_axis(l_, x.like(*given), axis_, x.rank())) : x.like(absent);
  }
  Term frozen_scale() const { return 1 / sqrt(per_channel("Variance") + l_.real("epsilon")); }
  tensor::Normalized by_batch() const { return {x, others, l_.real("epsilon")}; }

  Term x;
  Ints others;

 private:
  Lowering& l_;
  int64_t axis_;
};

Values batch_norm(Lowering& l) {
  const BatchNorm norm(l);
  const auto result = [&](const Term& normal) {
    return term(l, "X").like(normal * norm.per_channel("Scale", 1) + norm.per_channel("Bias"));
  };
  if (norm.is_frozen()) {
    return {result((norm.x - norm.per_channel("Mean")) * norm.frozen_scale()), l.input("Mean"), l.input("Variance")};
  }
  const tensor::Normalized batch = norm.by_batch();
  const auto running = [&](std::string_view slot, const Term& now) {
    const Term old = term(l, slot), kept = old.with(l.scalar(old.dtype(), "momentum", "MomentumTensor"));
    return old * kept + old.like(now).reshape({old.shape()}) * (1 - kept);
  };
  return {result(batch.result), running("Mean", batch.mean), running("Variance", batch.variance)};
}

Values batch_norm_gradient(const tensor::Backward& g) {
  Lowering l(g.x().builder(), g.op());
  const BatchNorm norm(l);
  const Term dy = g.dy().widened(), scale = norm.per_channel("Scale", 1);
  const auto batch = norm.is_frozen() ? std::nullopt : std::optional(norm.by_batch());
  const Term normal = batch ? batch->result : (norm.x - norm.per_channel("Mean")) * norm.frozen_scale();
  const auto summed = [&](const Term& each, std::string_view slot) {
    return term(l, slot).like(each.reduce(Reduction::Sum, norm.others)).reshape({term(l, slot).shape()});
  };
  Values gradients = {g.dy().like((batch ? batch->gradient(dy) : dy * norm.frozen_scale()) * scale)};
  if (l.optional_input("Scale")) gradients.push_back(summed(dy * normal, "Scale"));
  if (l.optional_input("Bias")) gradients.push_back(summed(dy, "Bias"));
  return gradients;
}

Row batch_norm_row(std::string_view type, std::string_view paddle3) {
  return {.type = type,
          .inputs = {"X", "Scale", "Bias", "Mean", "Variance", "MomentumTensor"},
          .outputs = {"Y", "MeanOut", "VarianceOut"},
          .attrs = {{"epsilon", double{1e-5F}},
                    {"momentum", double{0.9F}},
                    {"data_layout", "NCHW"},
                    {"use_global_stats", false}},
          .lower = batch_norm,
          .spelling = read_only(paddle3),
          .gradient = tensor::gradient_by<batch_norm_gradient>};
}

Values dropout(Lowering& l) {
  const Term x = term(l, "X"), rate = x.with(l.scalar(wide(x.dtype()), "dropout_prob", "dropout_prob"));
  if (l.real("dropout_prob") == 0 && !l.optional_input("dropout_prob")) return {x, l.input(kCounter)};
  const bool scales = l.text("dropout_implementation") == "upscale_in_train";
  const Term kept = scales ? x.like(x.widened() * select(rate < 1, 1 / (1 - rate), 0)) : x;
  return {select(kept_at_random(l, x, rate), kept, 0), next_counter(l)};
}

}  // namespace

Rows training_layer_rows() {
  return {batch_norm_row("batch_norm_train",
                         "batch_norm(X, Mean, Variance, Scale?, Bias?) {data_format=data_layout} -> Y, MeanOut=Mean, "
                         "VarianceOut=Variance"),
          batch_norm_row("sync_batch_norm_train",
                         "sync_batch_norm(X, Mean, Variance, Scale?, Bias?) {data_format=data_layout} -> Y, "
                         "MeanOut=Mean, VarianceOut=Variance"),
          drawing({"",
                   {"X", "Seed", "dropout_prob"},
                   {"Out"},
                   {{"dropout_prob", 0.5}, {"fix_seed", false}, {"dropout_implementation", "downgrade_in_infer"}},
                   dropout},
                  "dropout_train", read_only("dropout(X, Seed?, @dropout_prob) {mode=dropout_implementation}"))};
}

}  // namespace pirogue::paddle
