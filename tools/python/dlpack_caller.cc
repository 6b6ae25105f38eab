// Calls for the PyTorch back end, which passes hundreds of small tensors. They go by position, as DLPack's capsules.

#include <nanobind/ndarray.h>

#include <algorithm>

#include "executor/runtime/runner.h"
#include "tools/api/compiled.h"
#include "tools/python/bindings.h"

namespace pirogue::python {
namespace {

using DenseArrays = std::vector<nb::ndarray<nb::ro, nb::c_contig>>;

NamedTensors borrowed(const Strings& names, const DenseArrays& arrays) {
  if (arrays.size() != names.size()) fail("expected {} tensors, found {}", names.size(), arrays.size());
  NamedTensors tensors;
  for (size_t i = 0; i < names.size(); ++i) tensors.emplace(names[i], borrow(arrays[i]));
  return tensors;
}

class DLPackCaller {
 public:
  DLPackCaller(Model model, Strings inputs, Strings variables, std::vector<Ints> output_orders)
      : model_(std::move(model)),
        inputs_(std::move(inputs)),
        variables_(std::move(variables)),
        output_orders_(std::move(output_orders)),
        state_(executables().copy_state()) {}

  /// With a `stream`, inputs may be on the GPU, and the outputs are.
  nb::list run(const DenseArrays& inputs, const DenseArrays& variables, std::optional<uintptr_t> stream) const {
    const NamedTensors feed = borrowed(inputs_, inputs);
    DeviceCall on_gpu = {.stream = stream_at(stream.value_or(0))};
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (is_on_gpu(inputs[i])) on_gpu.inputs.insert(inputs_[i]);
    }
    if ((!stream && !on_gpu.inputs.empty()) || std::ranges::any_of(variables, is_on_gpu)) {
      fail("a tensor is not in host memory");
    }
    runtime::State state = state_;
    state.borrow(borrowed(variables_, variables));
    runtime::SessionCall call = {&state};
    std::vector<Tensor> outputs = run_interruptibly([&](const Limits& limits) {
      return executables().run(feed, {}, limits, state.empty() ? nullptr : &call, stream ? &on_gpu : nullptr);
    });
    nb::list capsules;
    for (size_t i = 0; i < outputs.size(); ++i) {
      capsules.append(to_capsule(std::move(outputs[i]), output_orders_.at(i), stream.has_value()));
    }
    return capsules;
  }

 private:
  const Executables& executables() const { return model_.compiled().executables(); }

  Model model_;
  Strings inputs_, variables_;
  std::vector<Ints> output_orders_;
  /// Its variables have no memory.
  runtime::State state_;
};

}  // namespace

void bind_dlpack_caller(nb::module_& module) {
  nb::class_<DLPackCaller>(module, "DLPackCaller")
      .def(nb::init<Model, Strings, Strings, std::vector<Ints>>())
      .def("run", &DLPackCaller::run, nb::arg("inputs").noconvert(), nb::arg("variables").noconvert(),
           nb::arg("stream").none());
}

}  // namespace pirogue::python
