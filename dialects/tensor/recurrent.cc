#include "dialects/tensor/recurrent.h"

#include "dialects/tensor/operand_checks.h"
#include "dialects/tensor/ops.h"

namespace pirogue::tensor {
namespace {

void infer_recurrent(Inference& c) {
  const RecurrentCell cell = recurrent_cell(c.op());
  const size_t end = kFirstState + cell.states;
  if (c.operand_count() != end + cell.has_lengths) fail("takes {} states, and perhaps lengths", cell.states);
  const DType dtype = float_tensor(c, kSteps).dtype();
  const Dim any = Dim::unknown();
  const Dims x = dims_fitting(c, kSteps, dtype, {any, any, any});
  const Dim width = dims_fitting(c, kStateWeights, dtype, {any, any})[1], gates = width * cell.gates;
  dims_fitting(c, kInputWeights, dtype, {gates, x[2]});
  dims_fitting(c, kStateWeights, dtype, {gates, width});
  dims_fitting(c, kInputBias, dtype, {gates});
  dims_fitting(c, kStateBias, dtype, {gates});
  if (cell.has_lengths) dims_fitting(c, end, DType::I64, {x[1]});
  c.add_result(Type::tensor(dtype, {x[0], x[1], width}));
  for (size_t i = kFirstState; i < end; ++i) {
    dims_fitting(c, i, dtype, {x[1], width});
    c.add_result(Type::tensor(dtype, {x[1], width}));
  }
}

Terms next_states(CellKind cell, const Term& from_input, const Term& from_state, const Terms& states) {
  if (cell == CellKind::Gru) {
    const Terms x = from_input.split(1, 3), h = from_state.split(1, 3);
    const Term candidate = tanh(x[2] + sigmoid(x[0] + h[0]) * h[2]);
    return {candidate + sigmoid(x[1] + h[1]) * (states[0] - candidate)};
  }
  if (cell != CellKind::Lstm) return {(from_input + from_state).apply(cell == CellKind::Tanh ? kTanhOp : kReluOp)};
  const Terms gates = (from_input + from_state).split(1, 4);
  const Term memory = sigmoid(gates[1]) * states[1] + sigmoid(gates[0]) * tanh(gates[2]);
  return {sigmoid(gates[3]) * tanh(memory), memory};
}

Values expand_recurrent(Builder& b, const Operation& op) {
  const RecurrentCell cell = recurrent_cell(op);
  const Terms in = terms_of(b, op.operands());
  const Term x = in[kSteps].with_rank(3);
  const Term projected = matmul(x, in[kInputWeights].with_rank(2), true) + in[kInputBias].with_rank(1);
  Terms states;
  for (size_t i = 0; i < cell.states; ++i) {
    states.push_back(in[kFirstState + i].reshape({x.size(1), in[kStateWeights].size(1)}));
  }
  const auto step = [&](const Term& input, const Terms& before) {
    const Term from_state = matmul(before[0], in[kStateWeights], true) + in[kStateBias];
    return next_states(op.attr(kCellAttr), input, from_state, before);
  };
  const auto lengths = cell.has_lengths ? std::optional(in.back()) : std::nullopt;
  return values_of(run_cell(projected, states, lengths, op.attr(kReverseAttr), 1, step));
}

}  // namespace

RecurrentCell recurrent_cell(const Operation& op) {
  const CellKind kind = op.attr(kCellAttr);
  const size_t states = kind == CellKind::Lstm ? 2 : 1;
  return {kind == CellKind::Lstm  ? 4
          : kind == CellKind::Gru ? 3
                                  : 1,
          states, op.operands().size() > kFirstState + states};
}

Terms run_cell(const Term& inputs, const Terms& states, const std::optional<Term>& lengths, bool reverse,
               size_t recorded, const Cell& cell) {
  const Term count = inputs.size(0);
  Terms carried;
  for (size_t i = 0; i < recorded; ++i) carried.push_back(states[i].filled({count, states[i].shape()}, 0));
  carried.insert(carried.end(), states.begin(), states.end());
  return repeat(count, carried, [&](const Term& step, Terms all) {
    const Term time = reverse ? count - 1 - step : step;
    const auto within = [&](const Term& next, const Term& otherwise) {
      return lengths ? select(time < lengths->unsqueeze({1}), next, otherwise) : next;
    };
    const Terms next = cell(inputs.take(time), {all.begin() + recorded, all.end()});
    for (size_t i = 0; i < recorded; ++i) all[i] = all[i].with_row(time, within(next[i], 0));
    for (size_t i = 0; i < next.size(); ++i) all[recorded + i] = within(next[i], all[recorded + i]);
    return all;
  });
}

void add_recurrent_ops(Dialect& dialect) {
  dialect.ops.push_back(
      {.name = kRecurrentOp,
       .operands = {kFirstState + 1, kFirstState + 3},
       .attrs = {kCellAttr, {kReverseAttr, false}},
       .infer = infer_recurrent,
       .expand = expand_recurrent,
       .is_sensitive = always,
       .operand_names = {"x", "input_weights", "state_weights", "input_bias", "state_bias", "h", "c", "lengths"},
       .summary =
           "One lstm, gru, tanh or relu layer in one direction, over `x[step, batch, input]`. The weights are `[gates "
           "* width, input]` and `[gates * width, width]`, and the states `[batch, width]`; only an LSTM has `c`. "
           "Gives each step's output, and the last states. An LSTM's gates are input, forget, candidate, output. A "
           "GRU's are reset, update, candidate, and it resets after the weights and their bias."});
}

}  // namespace pirogue::tensor
