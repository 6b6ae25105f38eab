#pragma once

#include <functional>
#include <optional>

#include "support/tensor.h"

namespace pirogue {

class FileBytes;

/// The layout that a kernel wants a weight in.
struct Packing {
  /// Kernels that ask a weight for the same format share the result, so it must name all that the result depends on.
  std::string format;
  std::function<Tensor(const Tensor& original)> pack;
  /// The exact inverse, if there is one; the packed tensor is then the only copy that is kept. It outlives the kernel,
  /// so it must capture by value.
  std::function<void(const Tensor& packed, const Tensor& original)> unpack = nullptr;
};

/// What kernels need of a weight, as a compiled file holds it.
struct WeightForms {
  /// Absent if it is only ever packed, and can be unpacked.
  std::optional<Tensor> original;
  std::map<std::string, Tensor> packed;
};

/// A handle to the elements of a constant, like MLIR's `dense_resource`. They are in one place at a time: the model's
/// file, memory, a kernel's packed tensor, or a temporary file. Copies share them, and any thread may read them.
class Weight {
 public:
  Weight() = default;
  Weight(const Tensor& tensor);  // NOLINT(google-explicit-constructor): a tensor is a weight that is in memory
  /// `bytes` lie in `file`, and are read each time they are needed until `detach_weights` is called.
  Weight(DType dtype, Shape shape, const FileBytes& file, std::string_view bytes);
  /// Without its original, it cannot be loaded until a kernel has asked for a form that can be unpacked.
  Weight(DType dtype, Shape shape, const WeightForms& forms);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return element_count(shape_); }
  size_t byte_size() const { return size() * size_of(dtype_); }
  /// False for a weight of a program that was printed without them.
  bool has_data() const { return storage_ != nullptr; }
  Weight reshaped(Shape shape) const;
  /// Equal for handles to the same elements.
  const void* identity() const { return storage_.get(); }

  /// The elements stay in memory for as long as the result lives.
  Tensor load() const;
  Floats floats() const { return load().floats(); }
  Ints ints() const { return load().ints(); }

  Tensor packed(const Packing& packing) const;
  /// Those that have been asked for, and are still held.
  WeightForms forms() const;

 private:
  friend void detach_weights(const std::vector<Weight>& used, const std::vector<Weight>& unused);
  struct Storage;

  DType dtype_ = DType::F32;
  Shape shape_;
  std::shared_ptr<Storage> storage_;
};

/// Makes weights independent of the files that they were read from. One that can be unpacked takes no room of its own.
/// Of the rest, the `used` ones go to memory, and the others to a temporary file, or to memory if none can be written.
void detach_weights(const std::vector<Weight>& used, const std::vector<Weight>& unused);

}  // namespace pirogue
