// Optimiser updates. Sparse gradients are dense here, which changes the result only for Adam.

#include "dialects/attributes.h"
#include "dialects/paddle/terms.h"

namespace pirogue::paddle {
namespace {

/// One update, computed in the master weights' precision, and at least in f32.
class Step {
 public:
  explicit Step(Lowering& l)
      : parameter(term(l, l.optional_input("MasterParam") ? "MasterParam" : "Param").widened()),
        gradient(parameter.like(term(l, "Grad"))),
        l_(l) {}

  Term operator[](std::string_view slot) const { return parameter.like(term(l_, slot)); }
  Term number(std::string_view slot) const { return (*this)[slot].reshape({}); }
  Term rate() const { return number("LearningRate"); }
  /// An attribute, or the tensor that overrides it.
  Term setting(std::string_view attr_name, std::string_view slot = "") const {
    return parameter.with(l_.scalar(parameter.dtype(), attr_name, slot));
  }
  /// The exponential moving average in `slot`, updated with `sample`.
  Term averaged(std::string_view slot, const Term& decay, const Term& sample) const {
    return decay * (*this)[slot] + (1 - decay) * sample;
  }

  /// Returns the op's results: the parameter, then `others`, then the master weights.
  Values finish(const Term& next, std::vector<std::pair<std::string_view, Term>> others = {}) const {
    others.insert(others.begin(), {"Param", next});
    others.emplace_back("MasterParam", next);
    const auto skips = optional_term(l_, "SkipUpdate");
    Values results;
    for (const auto& [slot, value] : others) {
      const Term old = optional_term(l_, slot).value_or(value);
      results.push_back(skips ? select(skips->reshape({}), old, old.like(value)) : old.like(value));
    }
    return results;
  }

  Term parameter, gradient;

 private:
  Lowering& l_;
};

Values sgd(Lowering& l) {
  const Step s(l);
  return s.finish(s.parameter - s.rate() * s.gradient);
}

Values momentum(Lowering& l) {
  const Step s(l);
  Term gradient = s.gradient * l.real("rescale_grad");
  if (l.text("regularization_method") == "l2_decay") gradient = gradient + s.parameter * l.real("regularization_coeff");
  const Term velocity = s["Velocity"] * l.real("mu") + gradient;
  const Term direction = l.flag("use_nesterov") ? gradient + velocity * l.real("mu") : velocity;
  return s.finish(s.parameter - s.rate() * direction, {{"Velocity", velocity}});
}

/// What Adam and LAMB share.
struct Moments {
  explicit Moments(const Step& s)
      : beta1(s.setting("beta1", "Beta1Tensor")),
        beta2(s.setting("beta2", "Beta2Tensor")),
        first(s.averaged("Moment1", beta1, s.gradient)),
        second(s.averaged("Moment2", beta2, s.gradient * s.gradient)) {}

  Values finish(Lowering& l, const Step& s, const Term& next) const {
    const bool are_shared = l.has_attr("use_global_beta_pow") && l.flag("use_global_beta_pow");
    std::vector<std::pair<std::string_view, Term>> kept = {
        {"Moment1", first},
        {"Moment2", second},
        {"Beta1Pow", are_shared ? s["Beta1Pow"] : s["Beta1Pow"] * beta1},
        {"Beta2Pow", are_shared ? s["Beta2Pow"] : s["Beta2Pow"] * beta2}};
    if (largest) kept.emplace_back("Moment2Max", *largest);
    return s.finish(next, kept);
  }

  Term beta1, beta2, first, second;
  /// AMSGrad's running maximum of `second`.
  std::optional<Term> largest;
};

Values adam(Lowering& l) {
  const Step s(l);
  Moments m(s);
  if (l.has_attr("amsgrad")) {
    if (!l.flag("amsgrad")) l.refuse("amsgrad");
    m.largest = max(m.second, s["Moment2Max"]);
  }
  const bool decays = l.has_attr("with_decay") && l.flag("with_decay");
  const Term rate = l.has_attr("lr_ratio") ? s.rate() * l.real("lr_ratio") : s.rate();
  const Term start = decays ? s.parameter * (1 - rate * l.real("coeff")) : s.parameter;
  // With a sparse gradient, Paddle on a CPU corrects the bias as for the step after this one.
  const bool is_sparse = !l.inputs(kSparseRows).empty(), is_ahead = is_sparse && !l.flag("use_global_beta_pow");
  const auto power = [&](std::string_view slot, const Term& beta) {
    return is_ahead ? s.number(slot) * beta : s.number(slot);
  };
  const Term root = sqrt(1 - power("Beta2Pow", m.beta2)), step = rate * root / (1 - power("Beta1Pow", m.beta1));
  Term next =
      start - step * (m.first / (sqrt(m.largest.value_or(m.second)) + s.setting("epsilon", "EpsilonTensor") * root));
  if (l.flag("lazy_mode") && is_sparse) {
    Term counts = start.filled({start.size(0)}, 0);
    for (Value* rows : l.inputs(kSparseRows)) counts = counts.scatter(Reduction::Sum, start.with(rows).flatten(), 1);
    const Term is_read = (counts > 0).unsqueeze({1});
    next = select(is_read, next, start);
    m.first = select(is_read, m.first, s["Moment1"]);
    m.second = select(is_read, m.second, s["Moment2"]);
  }
  return m.finish(l, s, next);
}

Term norm_of(const Term& x) { return sqrt((x * x).total(Reduction::Sum)); }

Values lamb(Lowering& l) {
  const Step s(l);
  const Moments m(s);
  const Term direction =
      m.first / (1 - s.number("Beta1Pow")) / (sqrt(m.second / (1 - s.number("Beta2Pow"))) + l.real("epsilon")) +
      s.parameter * l.real("weight_decay");
  const Term size = norm_of(s.parameter), length = norm_of(direction);
  const bool adapts = l.real("weight_decay") > 0 || l.flag("always_adapt");
  const Term trust = adapts ? select((size > 0) & (length > 0), size / length, 1) : 1;
  return m.finish(l, s, s.parameter - s.rate() * trust * direction);
}

Values adamax(Lowering& l) {
  const Step s(l);
  const Term mean = s.averaged("Moment", s.setting("beta1"), s.gradient);
  const Term largest = max(abs(s.gradient), s["InfNorm"] * l.real("beta2") + l.real("epsilon"));
  return s.finish(s.parameter - s.rate() / (1 - s.number("Beta1Pow")) * (mean / largest),
                  {{"Moment", mean}, {"InfNorm", largest}});
}

Values adagrad(Lowering& l) {
  const Step s(l);
  const Term square = s.gradient * s.gradient;
  const Term squares = l.has_attr("decay") ? s.averaged("Moment", s.setting("decay"), square) : s["Moment"] + square;
  return s.finish(s.parameter - s.rate() * s.gradient / (sqrt(squares) + l.real("epsilon")), {{"Moment", squares}});
}

Values adadelta(Lowering& l) {
  const Step s(l);
  const Term decay = s.setting("rho"), squares = s.averaged("AvgSquaredGrad", decay, s.gradient * s.gradient);
  const Term update = sqrt((s["AvgSquaredUpdate"] + l.real("epsilon")) / (squares + l.real("epsilon"))) * s.gradient;
  return s.finish(
      s.parameter - (l.optional_input("LearningRate") ? s.rate() * update : update),
      {{"AvgSquaredGrad", squares}, {"AvgSquaredUpdate", s.averaged("AvgSquaredUpdate", decay, update * update)}});
}

Values rmsprop(Lowering& l) {
  const Step s(l);
  const Term decay = s.setting("decay"), squares = s.averaged("MeanSquare", decay, s.gradient * s.gradient);
  const Term mean =
      l.flag("centered") ? s.averaged("MeanGrad", decay, s.gradient) : optional_term(l, "MeanGrad").value_or(squares);
  const Term variance = l.flag("centered") ? squares - mean * mean : squares;
  const Term step = s["Moment"] * l.real("momentum") + s.rate() * s.gradient / sqrt(variance + l.real("epsilon"));
  return s.finish(s.parameter - step, {{"Moment", step}, {"MeanSquare", squares}, {"MeanGrad", mean}});
}

/// The row of an optimiser whose state is `kept`, and whose further results are `outputs`.
Row update(std::string_view type, const std::vector<std::string_view>& kept,
           const std::vector<std::string_view>& outputs, std::vector<AttrDef> attrs, Values (*lower)(Lowering&),
           std::string_view paddle3) {
  Row row = {type,         {"Param", "Grad", "LearningRate", "MasterParam", "SkipUpdate"},
             {"ParamOut"}, std::move(attrs),
             lower,        read_only(paddle3)};
  row.inputs.insert(row.inputs.end(), kept.begin(), kept.end());
  row.outputs.insert(row.outputs.end(), outputs.begin(), outputs.end());
  row.outputs.emplace_back("MasterParamOut");
  return row;
}

/// Adam or AdamW with one more moment.
Row with_amsgrad(Row row, std::string_view type, std::string_view paddle3) {
  row.type = type;
  row.inputs.emplace_back("Moment2Max");
  row.outputs.insert(row.outputs.end() - 1, "Moment2MaxOut");
  row.attrs.emplace_back("amsgrad", true);
  row.spelling = read_only(paddle3);
  return row;
}

}  // namespace

Rows optimizer_rows() {
  const AttrDef beta1 = {"beta1", 0.9}, beta2 = {"beta2", 0.999}, tiny = {"epsilon", 1e-8}, small = {"epsilon", 1e-6},
                lazy = {"lazy_mode", false}, shared = {"use_global_beta_pow", false};
  const std::vector<std::string_view> moments = {"Moment1",     "Moment2",     "Beta1Pow",      "Beta2Pow",
                                                 "Beta1Tensor", "Beta2Tensor", "EpsilonTensor", kSparseRows};
  const std::vector<std::string_view> next_moments = {"Moment1Out", "Moment2Out", "Beta1PowOut", "Beta2PowOut"};
  const Row plain_adam =
      update("adam", moments, next_moments, {beta1, beta2, tiny, lazy, shared}, adam,
             "adam_(Param, Grad, LearningRate, Moment1, Moment2, _, Beta1Pow, Beta2Pow, MasterParam?, SkipUpdate?,"
             " @beta1/Beta1Tensor, @beta2/Beta2Tensor, @epsilon/EpsilonTensor) -> ParamOut=Param, "
             "Moment1Out=Moment1, Moment2Out=Moment2, _, Beta1PowOut=Beta1Pow, Beta2PowOut=Beta2Pow, "
             "MasterParamOut=MasterParam");
  const Row adamw =
      update("adamw", moments, next_moments,
             {beta1, beta2, tiny, lazy, shared, {"with_decay", false}, {"coeff", 0.01}, {"lr_ratio", 1.0}}, adam,
             "adamw_(Param, Grad, LearningRate, Moment1, Moment2, _, Beta1Pow, Beta2Pow, MasterParam?, "
             "SkipUpdate?, @beta1/Beta1Tensor, @beta2/Beta2Tensor, @epsilon/EpsilonTensor) -> ParamOut=Param, "
             "Moment1Out=Moment1, Moment2Out=Moment2, _, Beta1PowOut=Beta1Pow, Beta2PowOut=Beta2Pow, "
             "MasterParamOut=MasterParam");
  return {
      update("sgd", {}, {}, {}, sgd,
             "sgd_(Param, LearningRate, Grad, MasterParam?) -> ParamOut=Param, MasterParamOut=MasterParam"),
      update("momentum", {"Velocity"}, {"VelocityOut"},
             {{"mu", Kind::Float},
              {"use_nesterov", false},
              {"regularization_method", ""},
              {"regularization_coeff", 0.0},
              {"rescale_grad", 1.0}},
             momentum,
             "momentum_(Param, Grad, Velocity, LearningRate, MasterParam?) -> ParamOut=Param, "
             "VelocityOut=Velocity, MasterParamOut=MasterParam"),
      plain_adam,
      adamw,
      with_amsgrad(plain_adam, "adam_amsgrad",
                   "adam_(Param, Grad, LearningRate, Moment1, Moment2, Moment2Max, Beta1Pow, Beta2Pow, MasterParam?, "
                   "SkipUpdate?, @beta1/Beta1Tensor, @beta2/Beta2Tensor, @epsilon/EpsilonTensor) -> ParamOut=Param, "
                   "Moment1Out=Moment1, Moment2Out=Moment2, Moment2MaxOut=Moment2Max, Beta1PowOut=Beta1Pow, "
                   "Beta2PowOut=Beta2Pow, MasterParamOut=MasterParam"),
      with_amsgrad(adamw, "adamw_amsgrad",
                   "adamw_(Param, Grad, LearningRate, Moment1, Moment2, Moment2Max, Beta1Pow, Beta2Pow, MasterParam?, "
                   "SkipUpdate?, @beta1/Beta1Tensor, @beta2/Beta2Tensor, @epsilon/EpsilonTensor) -> ParamOut=Param, "
                   "Moment1Out=Moment1, Moment2Out=Moment2, Moment2MaxOut=Moment2Max, Beta1PowOut=Beta1Pow, "
                   "Beta2PowOut=Beta2Pow, MasterParamOut=MasterParam"),
      update("lamb", moments, next_moments,
             {beta1, beta2, small, {"weight_decay", Kind::Float}, {"always_adapt", false}}, lamb,
             "lamb_(Param, Grad, LearningRate, Moment1, Moment2, Beta1Pow, Beta2Pow, MasterParam?, SkipUpdate?) ->"
             " ParamOut=Param, Moment1Out=Moment1, Moment2Out=Moment2, Beta1PowOut=Beta1Pow, Beta2PowOut=Beta2Pow,"
             " MasterParamOut=MasterParam"),
      update("adamax", {"Moment", "InfNorm", "Beta1Pow"}, {"MomentOut", "InfNormOut"}, {beta1, beta2, tiny}, adamax,
             "adamax_(Param, Grad, LearningRate, Moment, InfNorm, Beta1Pow, MasterParam?) -> ParamOut=Param, "
             "MomentOut=Moment, InfNormOut=InfNorm, MasterParamOut=MasterParam"),
      update("adagrad", {"Moment"}, {"MomentOut"}, {small}, adagrad,
             "adagrad_(Param, Grad, Moment, LearningRate, MasterParam?) -> ParamOut=Param, MomentOut=Moment, "
             "MasterParamOut=MasterParam"),
      update("decayed_adagrad", {"Moment"}, {"MomentOut"}, {small, {"decay", 0.95}}, adagrad, "-"),
      update("adadelta", {"AvgSquaredGrad", "AvgSquaredUpdate"}, {"AvgSquaredGradOut", "AvgSquaredUpdateOut"},
             {small, {"rho", 0.95}}, adadelta,
             "adadelta_(Param, Grad, AvgSquaredGrad, AvgSquaredUpdate, LearningRate, MasterParam?) -> "
             "ParamOut=Param, AvgSquaredGradOut=AvgSquaredGrad, AvgSquaredUpdateOut=AvgSquaredUpdate, "
             "MasterParamOut=MasterParam"),
      update("rmsprop", {"Moment", "MeanSquare", "MeanGrad"}, {"MomentOut", "MeanSquareOut", "MeanGradOut"},
             {{"epsilon", 1e-10}, {"decay", 0.9}, {"momentum", 0.0}, {"centered", false}}, rmsprop,
             "rmsprop_(Param, MeanSquare, Grad, Moment, LearningRate, MeanGrad?, MasterParam?) -> ParamOut=Param, "
             "MomentOut=Moment, MeanSquareOut=MeanSquare, MeanGradOut=MeanGrad, MasterParamOut=MasterParam"),
  };
}

}  // namespace pirogue::paddle
