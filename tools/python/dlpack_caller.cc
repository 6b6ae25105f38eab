// Calls for the PyTorch back end, which passes hundreds of small tensors. They go by position, as DLPack's capsules.

#include <nanobind/ndarray.h>

#include "executor/runtime/runner.h"
#include "tools/api/compiled.h"
#include "tools/python/bindings.h"

namespace pirogue::python {
namespace {

using DenseArrays = std::vector<nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>>;

NamedTensors borrowed(const Strings& names, const DenseArrays& arrays) {
  if (arrays.size() != names.size()) fail("expected {} tensors, found {}", names.size(), arrays.size());
  NamedTensors tensors;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto& array = arrays[i];
    tensors.emplace(
        names[i], Tensor::borrowing(dtype_of(array.dtype()), Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                                    array.data()));
  }
  return tensors;
}

/// Axis `i` of `tensor` becomes axis `order[i]`. With no order, they stay.
nb::object to_capsule(Tensor tensor, const Ints& order) {
  const size_t rank = tensor.shape().size();
  if (!order.empty() && order.size() != rank) fail("an order of {} axes does not fit a rank of {}", order.size(), rank);
  std::vector<size_t> shape(rank);
  Ints strides(rank);
  int64_t stride = 1;
  for (size_t i = rank; i-- > 0; stride *= std::max<int64_t>(tensor.shape()[i], 1)) {
    const size_t axis = order.empty() ? i : order[i];
    shape.at(axis) = tensor.shape()[i];
    strides.at(axis) = stride;
  }
  const auto* held = new Tensor(std::move(tensor));
  const nb::capsule owner(held, [](void* each) noexcept { delete static_cast<Tensor*>(each); });
  return nb::ndarray<>(held->data(), rank, shape.data(), owner, strides.data(), dlpack_dtype(held->dtype())).cast();
}

class DLPackCaller {
 public:
  DLPackCaller(Model model, Strings inputs, Strings variables, std::vector<Ints> output_orders)
      : model_(std::move(model)),
        inputs_(std::move(inputs)),
        variables_(std::move(variables)),
        output_orders_(std::move(output_orders)),
        state_(variants().copy_state()) {}

  nb::list run(const DenseArrays& inputs, const DenseArrays& variables) const {
    const NamedTensors feed = borrowed(inputs_, inputs);
    runtime::State state = state_;
    state.borrow(borrowed(variables_, variables));
    runtime::SessionCall call = {&state};
    std::vector<Tensor> outputs = run_interruptibly(
        [&](const Limits& limits) { return variants().run(feed, {}, limits, state.empty() ? nullptr : &call); });
    nb::list capsules;
    for (size_t i = 0; i < outputs.size(); ++i) {
      capsules.append(to_capsule(std::move(outputs[i]), output_orders_.at(i)));
    }
    return capsules;
  }

 private:
  const Variants& variants() const { return *model_.compiled().variants; }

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
      .def("run", &DLPackCaller::run, nb::arg("inputs").noconvert(), nb::arg("variables").noconvert());
}

}  // namespace pirogue::python
