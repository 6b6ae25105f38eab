#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pir/dim.h"
#include "support/weight.h"

namespace pirogue {

/// An immutable type: a scalar (`f32`), a tensor (`f32[N, 64]`, or `f32[*]` of unknown rank), a dialect's own
/// (`!cf.list<f32[3]>`), or `none`, the type of a value that was never set.
///
/// Types are made without a context and interned when a value takes them. So the executor can infer the types
/// of each call, from any thread, and leave nothing behind.
class Type {
 public:
  enum class Kind : uint8_t { None, Scalar, Tensor, Dialect };

  Type() = default;
  static Type scalar(DType dtype);
  static Type tensor(DType dtype, Dims dims);
  static Type unranked(DType dtype);
  static Type of_shape(DType dtype, const Shape& shape) { return tensor(dtype, Dims(shape.begin(), shape.end())); }
  static Type of(const Tensor& tensor) { return of_shape(tensor.dtype(), tensor.shape()); }
  static Type of(const Weight& weight) { return of_shape(weight.dtype(), weight.shape()); }
  static Type of_dialect(std::string name, std::vector<Type> parameters);

  Kind kind() const;
  bool is_none() const { return kind() == Kind::None; }
  bool is_scalar() const { return kind() == Kind::Scalar; }
  bool is_tensor() const { return kind() == Kind::Tensor; }
  bool has_rank() const;

  /// These fail with a message where the type has no such part.
  DType dtype() const;
  const Dims& dims() const;
  int64_t rank() const { return std::ssize(dims()); }
  /// The index of `axis`, which counts from the end when negative.
  int64_t axis(int64_t axis) const;
  const Dim& dim(int64_t axis) const { return dims()[this->axis(axis)]; }

  /// The sizes, if the rank is known and each is a constant.
  std::optional<Shape> static_shape() const;
  Type with_dtype(DType dtype) const;
  Type with_dims(Dims dims) const { return tensor(dtype(), std::move(dims)); }

  const std::string& name() const;
  const std::vector<Type>& parameters() const;

  std::string str() const;
  /// Equal types of one context's values have the same identity.
  const void* identity() const { return storage_.get(); }
  friend bool operator==(const Type& a, const Type& b);

 private:
  struct Storage;
  explicit Type(Storage storage);
  const Storage& storage() const;

  std::shared_ptr<const Storage> storage_;
};

/// The most precise type that holds the values of both, if they have one.
std::optional<Type> common_type(const Type& a, const Type& b);
/// Whether one value could have both types.
bool compatible(const Type& a, const Type& b);
bool provably_same_shape(const Type& a, const Type& b);

}  // namespace pirogue
