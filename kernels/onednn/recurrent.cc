#include "kernels/onednn/recurrent.h"

#include <algorithm>

#include "dialects/attributes.h"
#include "dialects/tensor/recurrent.h"
#include "kernels/onednn/packed_weights.h"
#include "support/halves.h"
#include "support/magnitude.h"

namespace pirogue::onednn {
namespace {

using enum tensor::RecurrentOperand;
using Tag = dnnl::memory::format_tag;
constexpr auto kF32 = dnnl::memory::data_type::f32;

bool is_gru(const Operation& op) { return op.attr(kCellAttr) == CellKind::Gru; }

/// The sum of the two biases. A GRU keeps the state's bias of its candidate gate apart, as a fourth gate.
dnnl::memory joined_bias(const Operation& op, int64_t width) {
  const auto load = [&](size_t operand) {
    const Tensor stored = op.operand(operand)->constant()->load();
    return is_gru(op) ? with_gates_swapped(stored) : stored;
  };
  const Tensor of_input = load(kInputBias), of_state = load(kStateBias);
  const int64_t size = of_input.size(), apart = is_gru(op) ? width : 0;
  dnnl::memory memory({{1, 1, (size + apart) / width, width}, kF32, Tag::ldgo}, cpu_engine());
  auto* bias = static_cast<float*>(memory.get_data_handle());
  std::copy_n(floats_of(of_input), size, bias);
  std::transform(bias, bias + size - apart, floats_of(of_state), bias, std::plus());
  std::copy_n(floats_of(of_state) + size - apart, apart, bias + size);
  return memory;
}

class Recurrent {
 public:
  explicit Recurrent(const Operation& op)
      : op_(op),
        width_(op.operand(kStateWeights)->constant()->shape()[1]),
        input_weights_(op.operand(kInputWeights), is_gru(op)),
        state_weights_(op.operand(kStateWeights), is_gru(op)),
        bias_(joined_bias(op, width_)) {}

  Launch prepare(const Signature& signature) {
    const Desc x = dense(signature.input_shape(kSteps)), y = dense(signature.output_shape());
    const Desc state = dense({1, 1, signature.output_shape()[1], width_});
    dnnl::rnn_primitive_desc_base desc = describe(x, state, y, Tag::any);
    // An opaque layout depends on the batch, so it could not be shared.
    const auto is_opaque = [](const Desc& d) { return d.get_format_kind() != dnnl::memory::format_kind::blocked; };
    if (is_opaque(desc.weights_layer_desc()) || is_opaque(desc.weights_iter_desc())) {
      desc = describe(x, state, y, Tag::ldigo);
    }
    BoundPrimitive primitive(desc);
    primitive.input(DNNL_ARG_SRC_LAYER, x, kSteps)
        .fixed(DNNL_ARG_WEIGHTS_LAYER,
               input_weights_.packed_as(weights_desc(kInputWeights, Tag::ldgoi), desc.weights_layer_desc()))
        .fixed(DNNL_ARG_WEIGHTS_ITER,
               state_weights_.packed_as(weights_desc(kStateWeights, Tag::ldgoi), desc.weights_iter_desc()))
        .fixed(DNNL_ARG_BIAS, bias_)
        .output(DNNL_ARG_DST_LAYER, y);
    std::vector<dnnl::memory> last_states;
    for (size_t i = 0; i < tensor::recurrent_cell(op_).states; ++i) {
      primitive.input(i == 0 ? DNNL_ARG_SRC_ITER : DNNL_ARG_SRC_ITER_C, state, kFirstState + i)
          .fixed(i == 0 ? DNNL_ARG_DST_ITER : DNNL_ARG_DST_ITER_C,
                 last_states.emplace_back(state, cpu_engine(), nullptr));
    }
    Launch launch = std::move(primitive).into_launch();
    launch.run = [last_states, run = std::move(launch.run)](const Call& call) {
      for (size_t i = 0; i < last_states.size(); ++i) last_states[i].set_data_handle(call.outputs[1 + i]);
      run(call);
    };
    // oneDNN's activations may drop a NaN. One that arises in a step comes from an infinity in the step before.
    launch.is_right = [signature](const Call& call) {
      for (size_t i = 0; i < call.inputs.size(); ++i) {
        const bool is_checked = i == kSteps || i >= kFirstState;
        if (is_checked && !are_all_finite(DType::F32, call.inputs[i], element_count(signature.input_shape(i)))) {
          return false;
        }
      }
      return are_all_finite(DType::F32, call.outputs[0], element_count(signature.output_shape()));
    };
    return launch;
  }

 private:
  Desc weights_desc(size_t operand, Tag tag) const {
    const Shape& shape = op_.operand(operand)->constant()->shape();
    const int64_t gates = tensor::recurrent_cell(op_).gates;
    return {{1, 1, shape[1], gates, shape[0] / gates}, kF32, tag};
  }

  dnnl::rnn_primitive_desc_base describe(const Desc& x, const Desc& state, const Desc& y, Tag weights) const {
    constexpr auto kInference = dnnl::prop_kind::forward_inference;
    const auto direction = op_.attr(kReverseAttr) ? dnnl::rnn_direction::unidirectional_right2left
                                                  : dnnl::rnn_direction::unidirectional_left2right;
    const Desc w = weights_desc(kInputWeights, weights), u = weights_desc(kStateWeights, weights),
               bias = bias_.get_desc();
    const CellKind cell = op_.attr(kCellAttr);
    if (cell == CellKind::Lstm) {
      return dnnl::lstm_forward::primitive_desc(cpu_engine(), kInference, direction, x, state, state, w, u, bias, y,
                                                state, state, base_attributes());
    }
    if (cell == CellKind::Gru) {
      return dnnl::lbr_gru_forward::primitive_desc(cpu_engine(), kInference, direction, x, state, w, u, bias, y, state,
                                                   base_attributes());
    }
    const auto activation = cell == CellKind::Tanh ? dnnl::algorithm::eltwise_tanh : dnnl::algorithm::eltwise_relu;
    return dnnl::vanilla_rnn_forward::primitive_desc(cpu_engine(), kInference, activation, direction, x, state, w, u,
                                                     bias, y, state, 0.0F, base_attributes());
  }

  const Operation& op_;
  int64_t width_;
  PackedWeights input_weights_, state_weights_;
  dnnl::memory bias_;
};

}  // namespace

std::vector<Operation*> claim_recurrent(Operation& root) {
  if (tensor::recurrent_cell(root).has_lengths) return {};
  for (const size_t operand : {kInputWeights, kStateWeights, kInputBias, kStateBias}) {
    const Weight* weights = root.operand(operand)->constant();
    if (!weights || weights->size() == 0 || !are_all_finite(DType::F32, weights->load().data(), weights->size())) {
      return {};
    }
  }
  return {&root};
}

bool is_recurrent_weight(const Operation& /*op*/, size_t operand) { return operand != kSteps && operand < kFirstState; }

Kernel compile_recurrent(const Site& site) {
  return declining_unsupported([kernel = std::make_shared<Recurrent>(site.root())](const Signature& signature) {
    return kernel->prepare(signature);
  });
}

}  // namespace pirogue::onednn
