#pragma once

#include <optional>

#include "dialects/tensor/term.h"

namespace pirogue::tensor {

/// The operands of `tensor.recurrent`. After the first state come an LSTM's second, and perhaps the lengths.
enum RecurrentOperand : uint8_t { kSteps, kInputWeights, kStateWeights, kInputBias, kStateBias, kFirstState };

struct RecurrentCell {
  int64_t gates;
  size_t states;
  bool has_lengths;
};
RecurrentCell recurrent_cell(const Operation& op);

/// Gives the next states, each [batch, width], from one step of the input and the states before it.
using Cell = std::function<Terms(const Term& input, const Terms& states)>;

/// Runs `cell` along axis 0 of inputs[step, batch, ...]. Past its length, a sequence's states stay as they are.
/// Gives every step's value of the first `recorded` states, with zeros past the lengths, and then the last states.
Terms run_cell(const Term& inputs, const Terms& states, const std::optional<Term>& lengths, bool reverse,
               size_t recorded, const Cell& cell);

}  // namespace pirogue::tensor
