#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <functional>

#include "support/limits.h"
#include "support/tensor.h"

/// The module `pirogue._core`. It is private: the Python files beside it are the interface.
namespace pirogue::python {

namespace nb = nanobind;

void bind_tensors(nb::module_& module);
void bind_model(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_training(nb::module_& module);
void bind_dlpack_caller(nb::module_& module);

nb::dlpack::dtype dlpack_dtype(DType dtype);
/// Fails if Pirogue has no such dtype.
DType dtype_of(nb::dlpack::dtype dtype);

/// A NumPy array that shares the elements. bf16 becomes its bits, in uint16.
nb::object to_numpy(Tensor tensor);

using Run = std::function<std::vector<Tensor>(const Limits&)>;
/// Runs a model or a session without the GIL, and lets Ctrl-C end that. So does `interrupt`, unless it is null.
std::vector<Tensor> run_interruptibly(const Run& run, Limits limits = {}, std::atomic<bool>* interrupt = nullptr);

}  // namespace pirogue::python
