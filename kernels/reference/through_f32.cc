#include "kernels/reference/through_f32.h"

#include <algorithm>
#include <utility>

#include "support/halves.h"

namespace pirogue::reference {
namespace {

/// The f32 copy of each half tensor, and nothing for the others. `facts` then describe the copies.
std::vector<Tensor> make_copies(std::vector<Facts>& facts) {
  std::vector<Tensor> copies(facts.size());
  for (size_t i = 0; i < facts.size(); ++i) {
    Type& type = facts[i].type;
    if (!is_half(type.dtype())) continue;
    type = type.with_dtype(DType::F32);
    copies[i] = Tensor(DType::F32, type.static_shape().value());
  }
  return copies;
}

}  // namespace

Kernel through_f32(Kernel kernel) {
  return [kernel = std::move(kernel)](const Signature& stored) {
    Signature wide = stored;
    const std::vector<Tensor> inputs = make_copies(wide.inputs), outputs = make_copies(wide.outputs);
    Launch launch = kernel(wide);
    if (std::ranges::none_of(inputs, &Tensor::has_data)) return launch;
    for (const auto& copies : {inputs, outputs}) {
      for (const Tensor& copy : copies) launch.held_bytes += copy.byte_size();
    }
    launch.run = [=, run = std::move(launch.run)](const Call& call) {
      std::vector<const void*> from(call.inputs.begin(), call.inputs.end());
      std::vector<void*> to(call.outputs.begin(), call.outputs.end());
      for (size_t i = 0; i < from.size(); ++i) {
        if (!inputs[i].has_data()) continue;
        widen_halves(stored.input_dtype(i), std::exchange(from[i], inputs[i].data()), inputs[i].size(),
                     floats_of(inputs[i]));
      }
      for (size_t i = 0; i < to.size(); ++i) to[i] = outputs[i].has_data() ? outputs[i].data() : to[i];
      run({from, to, call.scratch});
      for (size_t i = 0; i < to.size(); ++i) {
        if (outputs[i].has_data()) {
          narrow_floats(stored.output_dtype(i), floats_of(outputs[i]), outputs[i].size(), call.outputs[i]);
        }
      }
    };
    return launch;
  };
}

}  // namespace pirogue::reference
