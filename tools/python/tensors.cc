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

Tensor borrow(const nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>& array, DType dtype) {
  if (array.itemsize() != size_of(dtype)) fail("the array does not hold {}", dtype);
  return Tensor::borrowing(dtype, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()), array.data());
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

void bind_tensors(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType");
  for (const DType dtype : kAllDTypes) dtypes.value(std::string(name_of(dtype)).c_str(), dtype);

  nb::class_<Tensor>(module, "Tensor")
      .def_static("borrow", borrow, nb::arg("array").noconvert(), nb::arg("dtype"), nb::keep_alive<0, 1>())
      .def("copy", [](const Tensor& tensor) { return Tensor::copy_of(tensor.dtype(), tensor.shape(), tensor.data()); });
  module.def("view_of", view_of, nb::arg("array").noconvert());
}

}  // namespace pirogue::python
