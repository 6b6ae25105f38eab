#include <nanobind/ndarray.h>

#include <algorithm>

#include "tools/python/bindings.h"

namespace pirogue::python {
namespace {

using nb::dlpack::dtype_code;

nb::dlpack::dtype numpy_dtype(DType dtype) { return dlpack_dtype(dtype == DType::BF16 ? DType::U16 : dtype); }

/// Any array of the DLPack or the buffer protocol as NumPy's, with no copy. NumPy's own `from_dlpack` refuses bf16.
std::pair<nb::object, DType> view_of(const nb::ndarray<nb::ro>& array) {
  if (array.device_type() != nb::device::cpu::value && array.device_type() != nb::device::cuda_host::value) {
    fail("the array is not in host memory");
  }
  const DType dtype = dtype_of(array.dtype());
  const std::vector<size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const nb::capsule owner(new auto(array), [](void* held) noexcept { delete static_cast<nb::ndarray<nb::ro>*>(held); });
  return {nb::ndarray<nb::numpy, nb::ro>(array.data(), shape.size(), shape.data(), owner, array.stride_ptr(),
                                         numpy_dtype(dtype))
              .cast(),
          dtype};
}

Tensor borrow_as(const nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>& array, DType dtype) {
  if (array.itemsize() != size_of(dtype)) fail("the array does not hold {}", dtype);
  return Tensor::borrowing(dtype, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()), array.data());
}

/// The tensor keeps the array alive.
Tensor borrow_from_gpu(const nb::object& capsule) {
  const auto array = std::make_shared<nb::ndarray<nb::ro, nb::c_contig>>();
  if (!nb::try_cast(capsule, *array, false) || !is_on_gpu(*array)) {
    fail("an array on a GPU must be dense and row-major");
  }
  const Tensor view = borrow(*array);
  return view.size() == 0 ? view : Tensor(view.dtype(), view.shape(), {array, view.data()});
}

}  // namespace

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  const dtype_code code = dtype == DType::Bool   ? dtype_code::Bool
                          : dtype == DType::BF16 ? dtype_code::Bfloat
                          : is_float(dtype)      ? dtype_code::Float
                          : is_signed(dtype)     ? dtype_code::Int
                                                 : dtype_code::UInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

DType dtype_of(nb::dlpack::dtype dtype) {
  const auto* found = std::ranges::find(kAllDTypes, dtype, dlpack_dtype);
  if (found == kAllDTypes.end()) fail("the array's dtype is not supported");
  return *found;
}

nb::object to_numpy(Tensor tensor) {
  const auto* held = new Tensor(std::move(tensor));
  const nb::capsule owner(held, [](void* each) noexcept { delete static_cast<Tensor*>(each); });
  const std::vector<size_t> shape(held->shape().begin(), held->shape().end());
  return nb::ndarray<nb::numpy>(held->data(), shape.size(), shape.data(), owner, nullptr, numpy_dtype(held->dtype()))
      .cast();
}

nb::object to_capsule(Tensor tensor, const Ints& order, bool is_on_gpu) {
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
  return nb::ndarray<>(held->data(), rank, shape.data(), owner, strides.data(), dlpack_dtype(held->dtype()),
                       is_on_gpu ? nb::device::cuda::value : nb::device::cpu::value)
      .cast();
}

bool is_on_gpu(const nb::ndarray<nb::ro, nb::c_contig>& array) {
  if (array.device_type() == nb::device::cpu::value) return false;
  if (array.device_type() != nb::device::cuda::value || array.device_id() != 0) {
    fail("the array is neither in host memory nor on the first CUDA device");
  }
  return true;
}

Tensor borrow(const nb::ndarray<nb::ro, nb::c_contig>& array) {
  return Tensor::borrowing(dtype_of(array.dtype()), Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                           array.data());
}

void bind_tensors(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType");
  for (const DType dtype : kAllDTypes) dtypes.value(std::string(name_of(dtype)).c_str(), dtype);

  nb::class_<Tensor>(module, "Tensor")
      .def_static("borrow", borrow_as, nb::arg("array").noconvert(), nb::arg("dtype"), nb::keep_alive<0, 1>())
      .def_static("borrow_from_gpu", borrow_from_gpu, nb::arg("capsule"))
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("shape", &Tensor::shape)
      .def("capsule_on_gpu", [](const Tensor& tensor) { return to_capsule(tensor, {}, true); })
      .def("copy", [](const Tensor& tensor) { return Tensor::copy_of(tensor.dtype(), tensor.shape(), tensor.data()); });
  module.def("view_of", view_of, nb::arg("array").noconvert());
}

}  // namespace pirogue::python
