#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "support/tensor.h"

/// The module `pirogue._core`. It is private: the Python files beside it are the interface.
namespace pirogue::python {

namespace nb = nanobind;

void bind_tensors(nb::module_& module);
void bind_model(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_training(nb::module_& module);

/// A NumPy array that shares the elements. bf16 becomes its bits, in uint16.
nb::object to_numpy(Tensor tensor);

}  // namespace pirogue::python
