#include "kernels/onednn/recurrent.h"

#include <algorithm>
#include <mutex>

#include "dialects/attributes.h"
#include "dialects/tensor/recurrent.h"
#include "kernels/onednn/primitive.h"
#include "support/magnitude.h"

namespace pirogue::onednn {
namespace {

using enum tensor::RecurrentOperand;
using Tag = dnnl::memory::format_tag;
constexpr auto kF32 = dnnl::memory::data_type::f32;

bool is_gru(const Operation& op) { return op.attr(kCellAttr) == CellKind::Gru; }

/// An operand with its gates in oneDNN's order, where a GRU's update comes before its reset.
std::vector<float> in_gate_order(const Operation& op, size_t operand) {
  const Tensor stored = op.operand(operand)->constant()->load();
  const auto* first = reinterpret_cast<const float*>(stored.data());
  std::vector<float> elements(first, first + stored.size());
  const auto second_gate = elements.begin() + stored.size() / 3;
  if (is_gru(op)) std::swap_ranges(elements.begin(), second_gate, second_gate);
  return elements;
}

/// The two biases added up, but for that of a GRU's candidate from the state, which comes after the rest.
dnnl::memory joined_bias(const Operation& op, int64_t width) {
  std::vector<float> bias = in_gate_order(op, kInputBias);
  const std::vector<float> other = in_gate_order(op, kStateBias);
  const auto apart = other.end() - (is_gru(op) ? width : 0);
  std::transform(other.begin(), apart, bias.begin(), bias.begin(), std::plus());
  bias.insert(bias.end(), apart, other.end());
  dnnl::memory memory({{1, 1, std::ssize(bias) / width, width}, kF32, Tag::ldgo}, cpu_engine());
  std::ranges::copy(bias, static_cast<float*>(memory.get_data_handle()));
  return memory;
}

/// A matrix that is packed once for each layout that a primitive asks for, and shared by every shape and thread.
class GateWeights {
 public:
  GateWeights(const Operation& op, size_t operand) : op_(op), operand_(operand) {}

  Desc layout(Tag tag) const {
    const Shape& shape = op_.operand(operand_)->constant()->shape();
    const int64_t gates = tensor::recurrent_cell(op_).gates;
    return {{1, 1, shape[1], gates, shape[0] / gates}, kF32, tag};
  }

  dnnl::memory packed_as(const Desc& wanted) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(packed_, wanted, &dnnl::memory::get_desc);
    if (found != packed_.end()) return *found;
    std::vector<float> elements = in_gate_order(op_, operand_);
    dnnl::memory from(layout(Tag::ldgoi), cpu_engine(), elements.data()), to(wanted, cpu_engine());
    dnnl::reorder(from, to).execute(dnnl::stream(cpu_engine()), from, to);
    return packed_.emplace_back(to);
  }

 private:
  const Operation& op_;
  size_t operand_;
  std::mutex mutex_;
  std::vector<dnnl::memory> packed_;
};

class Layer {
 public:
  explicit Layer(const Operation& op)
      : op_(op),
        width_(op.operand(kStateWeights)->constant()->shape()[1]),
        input_weights_(op, kInputWeights),
        state_weights_(op, kStateWeights),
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
        .fixed(DNNL_ARG_WEIGHTS_LAYER, input_weights_.packed_as(desc.weights_layer_desc()))
        .fixed(DNNL_ARG_WEIGHTS_ITER, state_weights_.packed_as(desc.weights_iter_desc()))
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
  dnnl::rnn_primitive_desc_base describe(const Desc& x, const Desc& state, const Desc& y, Tag weights) const {
    constexpr auto kInference = dnnl::prop_kind::forward_inference;
    const auto direction = op_.attr(kReverseAttr) ? dnnl::rnn_direction::unidirectional_right2left
                                                  : dnnl::rnn_direction::unidirectional_left2right;
    const Desc w = input_weights_.layout(weights), u = state_weights_.layout(weights), bias = bias_.get_desc();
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
  GateWeights input_weights_, state_weights_;
  dnnl::memory bias_;
};

}  // namespace

std::vector<Operation*> claim_recurrent(Operation& root) {
  if (tensor::recurrent_cell(root).has_lengths) return {};
  for (const size_t operand : {kInputWeights, kStateWeights, kInputBias, kStateBias}) {
    const Weight* weights = root.operand(operand)->constant();
    if (!weights || weights->size() == 0 || !are_all_finite(DType::F32, weights->load().data(), weights->size()))
      return {};
  }
  return {&root};
}

Kernel compile_recurrent(const Site& site) {
  return declining_the_rest(
      [layer = std::make_shared<Layer>(site.root())](const Signature& signature) { return layer->prepare(signature); });
}

}  // namespace pirogue::onednn
