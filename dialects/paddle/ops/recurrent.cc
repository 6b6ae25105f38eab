// Recurrent layers: `rnn` on padded batches, and the older ones on sequences, whose input is already projected.

#include "dialects/tensor/recurrent.h"

#include "dialects/paddle/ops/decoding.h"
#include "dialects/paddle/ops/random.h"
#include "dialects/paddle/ops/segments.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

CellKind cell_of(const Lowering& l) {
  const std::string& mode = l.text("mode");
  if (mode == "LSTM") return CellKind::Lstm;
  if (mode == "GRU") return CellKind::Gru;
  if (mode == "RNN_TANH") return CellKind::Tanh;
  if (mode != "RNN_RELU") l.refuse("mode");
  return CellKind::Relu;
}

// WeightList has the two matrices of every layer and direction, and then their two biases.
Values rnn(Lowering& l) {
  const int64_t layers = positive(l, "num_layers"), directions = l.flag("is_bidirec") ? 2 : 1;
  const double rate = l.flag("is_test") || layers == 1 ? 0 : l.real("dropout_prob");
  if (rate != 0 && !l.optional_input(kCounter)) l.refuse("is_test");
  const Terms weights = tensor::terms_of(l, l.inputs("WeightList")), first = tensor::terms_of(l, l.inputs("PreState"));
  const int64_t count = layers * directions;
  if (std::ssize(weights) != 4 * count || first.size() != (l.text("mode") == "LSTM" ? 2 : 1)) {
    fail("{} weights and {} states do not fit {} {} cells", weights.size(), first.size(), count, l.text("mode"));
  }
  const Term input = term(l, "Input", 3);
  Term x = input.as_real();
  std::vector<Terms> last(first.size());
  for (int64_t layer = 0; layer < layers; ++layer) {
    if (layer > 0 && rate != 0) x = select(kept_at_random(l, x, rate, layer), x * (rate < 1 ? 1 / (1 - rate) : 0), 0);
    Terms outputs;
    for (int64_t i = layer * directions; i < (layer + 1) * directions; ++i) {
      Terms operands = {x};
      for (const int64_t k : {2 * i, 2 * i + 1, 2 * (count + i), 2 * (count + i) + 1}) {
        operands.push_back(x.like(weights[k]));
      }
      for (const Term& state : first) operands.push_back(x.like(state.take(i)));
      if (const auto lengths = optional_term(l, "SequenceLength")) operands.push_back(x.list({*lengths}));
      const Attributes attributes = {{kCellAttr, cell_of(l)}, {kReverseAttr, i % directions == 1}};
      const Terms results =
          tensor::terms_of(l, l.create(tensor::kRecurrentOp, values_of(operands), attributes).results());
      outputs.push_back(results[0]);
      for (size_t k = 0; k < last.size(); ++k) last[k].push_back(results[1 + k].unsqueeze({0}));
    }
    x = concat(outputs, 2);
  }
  Terms results = {input.like(x)};
  for (const Terms& states : last) results.push_back(input.like(concat(states)));
  if (l.optional_input(kCounter)) results.push_back(next_counter(l));
  return values_of(results);
}

/// `gru_unit` gives its activations by number, and the others by name.
Term activated(const Lowering& l, std::string_view attr_name, const Term& x) {
  constexpr std::array<std::string_view, 4> kNames = {"identity", "sigmoid", "tanh", "relu"};
  constexpr std::array kOps = {tensor::kSigmoidOp, tensor::kTanhOp, tensor::kReluOp};
  const Attribute& attr = l.attr(attr_name);
  for (int64_t i = 0; i < std::ssize(kNames); ++i) {
    if (attr.kind() == Kind::Int ? attr.as_int() == i : attr.as_string() == kNames[i]) {
      return i == 0 ? x : x.apply(kOps[i - 1]);
    }
  }
  l.refuse(attr_name);
}

/// Runs `cell` over the sequences of the slot Input. Gives the rows of each state, followed by their offsets.
Values over_sequences(Lowering& l, const Term& x, Lowering::Slots state_slots, const tensor::Cell& cell) {
  const Segments cut = Segments::of(l, "Input");
  const Terms shape = {cut.count(), term(l, "Weight", 2).size(0)};
  Terms states;
  for (const std::string_view slot : state_slots) {
    states.push_back(l.optional_input(slot) ? term(l, slot).reshape(shape) : x.filled(shape, 0));
  }
  const Term steps = cut.pad(x, cut.lengths().largest()).transpose({1, 0, 2});
  const Terms all = tensor::run_cell(steps, states, cut.lengths(), l.flag("is_reverse"), states.size(), cell);
  Terms results;
  for (size_t i = 0; i < states.size(); ++i) {
    results.insert(results.end(), {cut.unpad(all[i].transpose({1, 0, 2})), cut.offsets()});
  }
  return values_of(results);
}

// The gates are candidate, input, forget, output. After their biases come the peepholes of the last three.
Values lstm(Lowering& l) {
  const Term weight = term(l, "Weight", 2), bias = term(l, "Bias").flatten();
  const Terms peepholes = l.flag("use_peepholes") ? bias.from(0, weight.size(1)).split(0, 3) : Terms{};
  const Term x = term(l, "Input", 2) + bias.slice(0, 0, weight.size(1));
  return over_sequences(l, x, {"H0", "C0"}, [&](const Term& input, const Terms& states) -> Terms {
    const Terms parts = (input + matmul(states[0], weight)).split(1, 4);
    const auto gate = [&](size_t k, const Term& memory) {
      return activated(l, "gate_activation", peepholes.empty() ? parts[k] : parts[k] + memory * peepholes[k - 1]);
    };
    const Term memory =
        activated(l, "candidate_activation", parts[0]) * gate(1, states[1]) + states[1] * gate(2, states[1]);
    return {gate(3, memory) * activated(l, "cell_activation", memory), memory};
  });
}

/// Weight is declared as [width, 3 * width], but stores the two gates' matrix and then the candidate's.
class GruCell {
 public:
  explicit GruCell(Lowering& l) : GruCell(l, term(l, "Weight").flatten(), term(l, "Weight", 2).size(0)) {}

  Term biased_input() const {
    const auto bias = optional_term(l_, "Bias");
    return bias ? term(l_, "Input", 2) + bias->flatten() : term(l_, "Input", 2);
  }

  /// The next state; the update gate, the reset gate and the candidate; and the state once it is reset.
  Terms step(const Term& input, const Term& state) const {
    const Terms x = input.split(1, 3), h = matmul(state, gate_weights_).split(1, 2);
    const Term update = activated(l_, "gate_activation", x[0] + h[0]);
    const Term reset = activated(l_, "gate_activation", x[1] + h[1]), kept = reset * state;
    const Term candidate = activated(l_, "activation", x[2] + matmul(kept, candidate_weights_));
    const Term next =
        l_.flag("origin_mode") ? candidate + update * (state - candidate) : state + update * (candidate - state);
    return {next, concat({update, reset, candidate}, 1), kept};
  }

 private:
  GruCell(Lowering& l, const Term& weights, const Term& width)
      : l_(l),
        gate_weights_(weights.slice(0, 0, 2 * width * width).reshape({width, 2 * width})),
        candidate_weights_(weights.from(0, 2 * width * width).reshape({width, width})) {}

  Lowering& l_;
  Term gate_weights_, candidate_weights_;
};

Values gru(Lowering& l) {
  const GruCell cell(l);
  return over_sequences(l, cell.biased_input(), {"H0"},
                        [&](const Term& input, const Terms& states) { return Terms{cell.step(input, states[0])[0]}; });
}

Values gru_unit(Lowering& l) {
  const GruCell cell(l);
  return values_of(cell.step(cell.biased_input(), term(l, "HiddenPrev", 2)));
}

}  // namespace

Rows recurrent_rows() {
  const AttrDef is_reverse = {"is_reverse", false}, gate = {"gate_activation", "sigmoid"};
  Rows rows = {
      {"rnn",
       {"Input", "PreState", "WeightList", "SequenceLength"},
       {"Out", "State[]"},
       {{"mode", Kind::String},
        {"num_layers", 1},
        {"input_size", 10},
        {"hidden_size", 100},
        {"is_bidirec", false},
        {"dropout_prob", 0.0},
        {"is_test", false}},
       rnn,
       {"(Input, PreState[], WeightList[], SequenceLength?, _:u8) {seed~0} -> Out, _:u8, State[], _:u8",
        "-> DropoutState:u8, Reserve:u8"}},
      {"lstm",
       {"Input", "Input.lod", "Weight", "Bias", "H0", "C0"},
       {"Hidden", "Hidden.lod", "Cell", "Cell.lod"},
       {{"use_peepholes", true}, is_reverse, gate, {"cell_activation", "tanh"}, {"candidate_activation", "tanh"}},
       lstm,
       {"-", "-> BatchGate, BatchCellPreAct"}},
      {"gru",
       {"Input", "Input.lod", "Weight", "Bias", "H0"},
       {"Hidden", "Hidden.lod"},
       {is_reverse, gate, {"activation", "tanh"}, {"origin_mode", false}},
       gru,
       {"-", "-> BatchGate, BatchResetHiddenPrev, BatchHidden"}},
      {"gru_unit",
       {"Input", "HiddenPrev", "Weight", "Bias"},
       {"Hidden", "Gate", "ResetHiddenPrev"},
       {{"gate_activation", 1}, {"activation", 2}, {"origin_mode", false}},
       gru_unit,
       {"(Input, HiddenPrev, Weight, Bias?) -> Gate, ResetHiddenPrev, Hidden"}},
  };
  for (Row& row : decoding_rows()) rows.push_back(std::move(row));
  rows.push_back(drawing(rows.front(), "rnn_train",
                         read_only("rnn(Input, PreState[], WeightList[], SequenceLength?, _:u8) -> Out, _, State[]")));
  return rows;
}

}  // namespace pirogue::paddle
