#include "dialects/tensor/recurrent.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "dialects/tensor/ops.h"
#include "kernels/reference/kernels.h"

namespace pirogue::reference {
namespace {

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

Floats affine(std::span<const double> weights, const double* x, int64_t size, std::span<const double> bias) {
  Floats sums(bias.size());
  for (int64_t i = 0; i < std::ssize(bias); ++i) {
    sums[i] = std::inner_product(x, x + size, weights.begin() + i * size, bias[i]);
  }
  return sums;
}

/// One time step of one sequence. `memory` is an LSTM's cell state.
void advance(CellKind cell, const Floats& x, const Floats& h, int64_t width, double* state, double* memory) {
  for (int64_t i = 0; i < width; ++i) {
    const auto gate = [&](int64_t k) { return x[k * width + i] + h[k * width + i]; };
    if (cell == CellKind::Lstm) {
      memory[i] = sigmoid(gate(1)) * memory[i] + sigmoid(gate(0)) * std::tanh(gate(2));
      state[i] = sigmoid(gate(3)) * std::tanh(memory[i]);
    } else if (cell == CellKind::Gru) {
      const double candidate = std::tanh(x[2 * width + i] + sigmoid(gate(0)) * h[2 * width + i]);
      state[i] = candidate + sigmoid(gate(1)) * (state[i] - candidate);
    } else {
      state[i] = cell == CellKind::Tanh ? std::tanh(gate(0)) : std::max(gate(0), 0.0);
    }
  }
}

Run recurrent(const Operation& op, const Signature& s) {
  return [s, cell = tensor::recurrent_cell(op), kind = op.attr(kCellAttr),
          reverse = op.attr(kReverseAttr)](const Call& call) {
    using enum tensor::RecurrentOperand;
    const Shape x = s.input_shape(kSteps);
    const int64_t width = s.output_shape()[2];
    std::vector<Array<double>> in;
    for (size_t i = 0; i < s.inputs.size(); ++i) in.push_back(widened<double>(s, call, i));
    const Array<double> outputs(x[0] * x[1] * width);
    for (int64_t item = 0; item < x[1]; ++item) {
      double *state = &in[kFirstState][item * width], *memory = &in[kFirstState + cell.states - 1][item * width];
      for (int64_t step = 0; step < x[0]; ++step) {
        const int64_t time = reverse ? x[0] - 1 - step : step, row = time * x[1] + item;
        if (cell.has_lengths && static_cast<double>(time) >= in.back()[item]) continue;
        poll_limits();
        advance(kind, affine(in[kInputWeights], in[kSteps].data() + row * x[2], x[2], in[kInputBias]),
                affine(in[kStateWeights], state, width, in[kStateBias]), width, state, memory);
        std::copy_n(state, width, &outputs[row * width]);
      }
    }
    store_result(s, call, outputs);
    for (size_t i = 0; i < cell.states; ++i) {
      store_elements(s.output_dtype(), in[kFirstState + i].data(), x[1] * width, call.outputs[1 + i]);
    }
  };
}

}  // namespace

Kernels recurrent_kernels() { return {plain<recurrent>(tensor::kRecurrentOp)}; }

}  // namespace pirogue::reference
