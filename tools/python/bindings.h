#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>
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

/// DLPack's capsule, for a tensor on the host or on the first GPU. Axis `i` becomes axis `order[i]`; with no order,
/// they stay.
nb::object to_capsule(Tensor tensor, const Ints& order, bool is_on_gpu);
/// Fails for an array on a GPU other than the first, or on another kind of device.
bool is_on_gpu(const nb::ndarray<nb::ro, nb::c_contig>& array);
Tensor borrow(const nb::ndarray<nb::ro, nb::c_contig>& array);
/// From the number that Python has for a `cudaStream_t`.
inline void* stream_at(uintptr_t handle) { return std::bit_cast<void*>(handle); }

using Run = std::function<std::vector<Tensor>(const Limits&)>;
/// Runs a model or a session without the GIL, and lets Ctrl-C end that. So does `interrupt`, unless it is null.
std::vector<Tensor> run_interruptibly(const Run& run, Limits limits = {}, std::atomic<bool>* interrupt = nullptr);

}  // namespace pirogue::python
