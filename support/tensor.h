#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "support/dtype.h"

namespace pirogue {

using Ints = std::vector<int64_t>;
using Floats = std::vector<double>;
using Shape = Ints;

inline constexpr size_t kMaxRank = 32;
inline constexpr size_t kMaxTensorBytes = size_t{1} << 40;

int64_t element_count(std::span<const int64_t> shape);
/// The size of a dense tensor. Fails on a negative size, and past `kMaxRank` or `kMaxTensorBytes`.
size_t checked_byte_size(DType dtype, const Shape& shape);
inline constexpr size_t kCacheLine = 64;
constexpr size_t whole_cache_lines(size_t bytes) { return (bytes + kCacheLine - 1) / kCacheLine * kCacheLine; }
/// Uninitialised memory, aligned for any vector load.
std::shared_ptr<std::byte> allocate_bytes(size_t bytes);

/// A dense row-major array in host memory. Copies share the elements.
class Tensor {
 public:
  Tensor() = default;
  /// Allocates, and leaves the elements uninitialised.
  Tensor(DType dtype, Shape shape);
  /// Shares `data`. Null stands for a weight whose file is not at hand.
  Tensor(DType dtype, Shape shape, std::shared_ptr<std::byte> data);
  /// Over the caller's memory, which must outlive it and its copies, and be aligned for `dtype`.
  static Tensor borrowing(DType dtype, Shape shape, const void* data);
  static Tensor copy_of(DType dtype, Shape shape, const void* data);
  static Tensor of_floats(DType dtype, Shape shape, const Floats& elements);
  static Tensor of_ints(DType dtype, Shape shape, const Ints& elements);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return element_count(shape_); }
  size_t byte_size() const { return size() * size_of(dtype_); }
  std::byte* data() const { return data_.get(); }
  const std::shared_ptr<std::byte>& shared_data() const { return data_; }
  bool has_data() const { return data_ != nullptr; }
  std::string_view bytes() const { return {reinterpret_cast<const char*>(data()), byte_size()}; }

  Tensor reshaped(Shape shape) const { return {dtype_, std::move(shape), data_}; }
  Floats floats() const;
  Ints ints() const;

 private:
  DType dtype_ = DType::F32;
  Shape shape_;
  std::shared_ptr<std::byte> data_;
};

using NamedTensors = std::map<std::string, Tensor>;

}  // namespace pirogue
