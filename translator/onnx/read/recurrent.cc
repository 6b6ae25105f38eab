// RNN, GRU and LSTM, and ONNX Runtime's DynamicQuantizeLSTM.

#include "dialects/tensor/recurrent.h"

#include <algorithm>

#include "dialects/tensor/elementary.h"
#include "dialects/tensor/ops.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/quantization.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

enum Input : uint8_t { kX, kW, kR, kB, kLengths, kFirstH, kFirstC, kPeepholes, kWScale, kWZero, kRScale, kRZero };

bool is_quantized(const Call& c) { return c.type() == "DynamicQuantizeLSTM"; }
bool is_lstm(const Call& c) { return c.type() == "LSTM" || is_quantized(c); }
/// Quantised weights are transposed.
Term hidden_size(const Call& c) { return c[kR].size(is_quantized(c) ? 1 : 2); }

struct Activation {
  std::string name;
  double alpha = 0, beta = 0;

  Term operator()(const Term& x) const {
    if (name == "Sigmoid") return sigmoid(x);
    if (name == "Tanh") return tanh(x);
    if (name == "Relu") return x.apply(tensor::kReluOp);
    if (name == "Affine") return alpha * x + beta;
    if (name == "LeakyRelu") return x.apply(tensor::kPreluOp, {alpha});
    if (name == "ThresholdedRelu") return select(x > alpha, x, 0);
    if (name == "ScaledTanh") return alpha * tanh(beta * x);
    if (name == "HardSigmoid") return clamp(alpha * x + beta, 0, 1);
    if (name == "Elu") return select(x < 0, alpha * x.apply(tensor::kExpm1Op), x);
    return name == "Softsign" ? x / (1 + abs(x)) : softplus(x);
  }
};
using Activations = std::vector<Activation>;

/// The activations of all directions. Each consumes only the alphas and betas that it needs.
Activations activations_of(const Call& c, const Strings& usual, int64_t directions) {
  static const std::map<std::string, Floats> kDefaults = {{"Sigmoid", {}},
                                                          {"Tanh", {}},
                                                          {"Relu", {}},
                                                          {"Softsign", {}},
                                                          {"Softplus", {}},
                                                          {"Affine", {1, 0}},
                                                          {"LeakyRelu", {0.01F}},
                                                          {"ThresholdedRelu", {1}},
                                                          {"ScaledTanh", {1, 1}},
                                                          {"HardSigmoid", {0.2F, 0.5}},
                                                          {"Elu", {1}}};
  const auto reals = [&](std::string_view name) { return c.has(name) ? c.attr(name, kReals).reals : Floats(); };
  std::array given = {reals("activation_alpha"), reals("activation_beta")};
  Activations all;
  for (size_t i = 0; i < usual.size() * directions; ++i) {
    const bool is_named = c.has("activations");
    if (is_named && i >= c.attr("activations", kTexts).texts.size()) c.refuse("activations");
    const std::string& name = is_named ? c.attr("activations", kTexts).texts[i] : usual[i % usual.size()];
    const auto found =
        std::ranges::find_if(kDefaults, [&](const auto& each) { return equal_but_for_case(each.first, name); });
    if (found == kDefaults.end()) c.refuse("activations");
    Floats parameters = found->second;
    for (size_t k = 0; k < parameters.size(); ++k) {
      if (given[k].empty()) continue;
      parameters[k] = given[k].front();
      given[k].erase(given[k].begin());
    }
    parameters.resize(2);
    all.push_back({found->first, parameters[0], parameters[1]});
  }
  return all;
}

/// One direction of a layer, in f32 or f64.
class Layer {
 public:
  Layer(const Call& c, const Term& x, int64_t direction, Activations activations)
      : c_(c),
        x_(x),
        direction_(direction),
        activations_(std::move(activations)),
        gates_(is_lstm(c)          ? 4
               : c.type() == "GRU" ? 3
                                   : 1),
        width_(hidden_size(c)),
        biases_((c.has(kB) ? own(kB) : x.filled({2 * gates_ * width_}, 0)).split(0, 2)) {}

  /// Each step's output, and the last states.
  Terms run(Terms states, bool reverse) const {
    const auto lengths = c_.has(kLengths) ? std::optional(c_[kLengths].cast(DType::I64)) : std::nullopt;
    const auto cell = plain_cell();
    if (!cell) {
      return run_cell(projected(x_, kW) + biases_[0], states, lengths, reverse, 1,
                      [&](const Term& input, const Terms& before) { return step(input, before); });
    }
    states.insert(states.begin(),
                  {x_, reordered(own(kW)), reordered(own(kR)), reordered(biases_[0]), reordered(biases_[1])});
    if (lengths) states.push_back(*lengths);
    return c_.create(tensor::kRecurrentOp, states, {{kCellAttr, *cell}, {kReverseAttr, reverse}});
  }

 private:
  Term own(Input input) const { return x_.like(c_[input].at(direction_)); }

  Term projected(const Term& x, Input weights) const {
    if (!is_quantized(c_)) return matmul(x, own(weights), true);
    const size_t scale = weights == kW ? kWScale : kRScale;
    return dequantized_matmul(quantized_dynamically(x),
                              {c_[weights].at(direction_), c_[scale].at(direction_), c_[scale + 1].at(direction_)});
  }

  /// The equivalent cell of `tensor.recurrent`, if any.
  std::optional<CellKind> plain_cell() const {
    std::string names;
    for (const Activation& activation : activations_) names += activation.name;
    if (is_quantized(c_) || c_.has("clip") || c_.has(kPeepholes) || c_.flag("input_forget")) return std::nullopt;
    if (names == "SigmoidTanhTanh") return CellKind::Lstm;
    if (names == "SigmoidTanh" && c_.flag("linear_before_reset")) return CellKind::Gru;
    if (names == "Tanh" || names == "Relu") return names == "Tanh" ? CellKind::Tanh : CellKind::Relu;
    return std::nullopt;
  }

  /// ONNX's gates are input, output, forget, candidate; or update, reset, candidate.
  Term reordered(const Term& rows) const {
    if (gates_ == 1) return rows;
    const Terms parts = rows.split(0, gates_);
    return concat(gates_ == 4 ? Terms{parts[0], parts[2], parts[3], parts[1]} : Terms{parts[1], parts[0], parts[2]});
  }

  Term activated(size_t which, const Term& x) const {
    const double limit = c_.real("clip", 0);
    return activations_[which](c_.has("clip") ? clamp(x, -limit, limit) : x);
  }

  Terms step(const Term& input, const Terms& states) const {
    const Term from_state = projected(states[0], kR) + biases_[1];
    if (gates_ == 1) return {activated(0, input + from_state)};
    if (gates_ == 4) return lstm_step((input + from_state).split(1, 4), states[1]);
    const Terms x = input.split(1, 3), h = from_state.split(1, 3);
    const Term update = activated(0, x[0] + h[0]), reset = activated(0, x[1] + h[1]);
    const Term kept = c_.flag("linear_before_reset") ? reset * h[2]
                                                     : matmul(reset * states[0], own(kR).from(0, 2 * width_), true) +
                                                           biases_[1].from(0, 2 * width_);
    return {(1 - update) * activated(1, x[2] + kept) + update * states[0]};
  }

  Terms lstm_step(const Terms& parts, const Term& before) const {
    const auto gate = [&](size_t k, const Term& memory) {
      return activated(0, c_.has(kPeepholes) ? parts[k] + own(kPeepholes).split(0, 3)[k] * memory : parts[k]);
    };
    const Term input = gate(0, before), forget = c_.flag("input_forget") ? 1 - input : gate(2, before);
    const Term memory = forget * before + input * activated(1, parts[3]);
    return {gate(1, memory) * activations_[2](memory), memory};
  }

  const Call& c_;
  Term x_;
  int64_t direction_;
  Activations activations_;
  int64_t gates_;
  Term width_;
  Terms biases_;
};

Terms recurrent(Call& c) {
  const bool is_batch_first = c.flag("layout");
  const Strings usual = is_lstm(c)          ? Strings{"Sigmoid", "Tanh", "Tanh"}
                        : c.type() == "GRU" ? Strings{"Sigmoid", "Tanh"}
                                            : Strings{"Tanh"};
  const std::string_view way = c.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  const Activations activations = activations_of(c, usual, directions);
  const Term x = (is_batch_first ? c[kX].transpose({1, 0, 2}) : c[kX].with_rank(3)).widened();
  std::vector<Terms> parts(is_lstm(c) ? 3 : 2);
  for (int64_t direction = 0; direction < directions; ++direction) {
    Terms states;
    for (size_t input = kFirstH; input <= (is_lstm(c) ? kFirstC : kFirstH); ++input) {
      states.push_back(c.has(input) ? x.like(c[input].at(direction, is_batch_first))
                                    : x.filled({x.size(1), hidden_size(c)}, 0));
    }
    const auto first = activations.begin() + direction * std::ssize(usual);
    const Terms own =
        Layer(c, x, direction, {first, first + std::ssize(usual)}).run(states, direction == 1 || way == "reverse");
    parts[0].push_back(own[0].unsqueeze({1}));
    // As in ONNX Runtime, an empty sequence ends with a zero state.
    for (size_t i = 1; i < own.size(); ++i) {
      parts[i].push_back((c.has(kLengths) ? select(c[kLengths].unsqueeze({1}) > 0, own[i], 0) : own[i]).unsqueeze({0}));
    }
  }
  Terms results;
  for (const Terms& each : parts) {
    const int64_t axis = results.empty() ? 1 : 0;
    const Term joined = c[kX].like(concat(each, axis));
    results.push_back(is_batch_first ? joined.move_axis(axis + 1, 0) : joined);
  }
  return results;
}

}  // namespace

Rows recurrent_rows() {
  return {{"RNN", recurrent, 6, "activation_alpha activation_beta activations clip direction hidden_size layout"},
          {"GRU", recurrent, 6,
           "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset"},
          {"LSTM", recurrent, 8,
           "activation_alpha activation_beta activations clip direction hidden_size layout input_forget"},
          {"DynamicQuantizeLSTM", recurrent, 12,
           "activation_alpha activation_beta activations clip direction hidden_size input_forget", kMicrosoft}};
}

}  // namespace pirogue::onnx::reading
