#include "support/tensor.h"

#include <algorithm>

#include "support/memory.h"
#include "support/text.h"

namespace pirogue {
namespace {

template <class Wide>
Tensor from_elements(DType dtype, Shape shape, const std::vector<Wide>& elements) {
  if (checked_byte_size(dtype, shape) != elements.size() * size_of(dtype)) {
    fail("{} values do not fill the shape {}", elements.size(), bracketed(shape));
  }
  Tensor tensor(dtype, std::move(shape));
  store_elements(dtype, elements.data(), elements.size(), tensor.data());
  return tensor;
}

template <class Wide>
std::vector<Wide> elements_of(const Tensor& tensor) {
  if (!tensor.has_data()) fail("the elements of a weight are needed, but its file is not at hand");
  require_budget(tensor.size() * sizeof(Wide));
  std::vector<Wide> elements(tensor.size());
  load_elements(tensor.dtype(), tensor.data(), elements.size(), elements.data());
  return elements;
}

}  // namespace

int64_t element_count(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

size_t checked_byte_size(DType dtype, const Shape& shape) {
  if (shape.size() > kMaxRank) fail("rank {} is above the limit of {}", shape.size(), kMaxRank);
  // An empty tensor is held to the limit too, so that its strides cannot overflow.
  size_t span = size_of(dtype);
  for (const int64_t size : shape) {
    if (size < 0) fail("the shape {} has a negative size", bracketed(shape));
    if (__builtin_mul_overflow(span, std::max<int64_t>(size, 1), &span) || span > kMaxTensorBytes) {
      fail("a tensor of {}{} is too large", dtype, bracketed(shape));
    }
  }
  return element_count(shape) * size_of(dtype);
}

Tensor::Tensor(DType dtype, Shape shape)
    : dtype_(dtype), shape_(std::move(shape)), data_(allocate_bytes(checked_byte_size(dtype_, shape_))) {}

Tensor::Tensor(DType dtype, Shape shape, std::shared_ptr<std::byte> data)
    : dtype_(dtype), shape_(std::move(shape)), data_(std::move(data)) {
  checked_byte_size(dtype_, shape_);
}

Tensor Tensor::borrowing(DType dtype, Shape shape, const void* data) {
  // The address of no elements is often null, or odd.
  if (checked_byte_size(dtype, shape) == 0) return {dtype, std::move(shape)};
  if (reinterpret_cast<uintptr_t>(data) % size_of(dtype) != 0) fail("the elements are not aligned for {}", dtype);
  return {dtype, std::move(shape), {static_cast<std::byte*>(const_cast<void*>(data)), [](std::byte*) {}}};
}

Tensor Tensor::copy_of(DType dtype, Shape shape, const void* data) {
  Tensor tensor(dtype, std::move(shape));
  std::copy_n(static_cast<const std::byte*>(data), tensor.byte_size(), tensor.data());
  return tensor;
}

Tensor Tensor::of_floats(DType dtype, Shape shape, const Floats& elements) {
  return from_elements(dtype, std::move(shape), elements);
}

Tensor Tensor::of_ints(DType dtype, Shape shape, const Ints& elements) {
  return from_elements(dtype, std::move(shape), elements);
}

Floats Tensor::floats() const { return elements_of<double>(*this); }
Ints Tensor::ints() const { return elements_of<int64_t>(*this); }

}  // namespace pirogue
