#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "pir/type.h"

namespace pirogue {

using Strings = std::vector<std::string>;

/// A tensor with more elements than this is a weight: it is stored beside the text, and is never interned, so
/// that its memory goes when the last op that holds it does.
inline constexpr int64_t kLargestInlineTensor = 16;

/// An immutable constant on an op. Like a type, it is made without a context and interned when an op takes it.
class Attribute {
 public:
  enum class Kind : uint8_t { Bool, Int, Float, String, DType, Ints, Floats, Strings, Dims, Tensor };

  Attribute() = default;
  // NOLINTBEGIN(google-explicit-constructor): so that attribute lists read as literals
  Attribute(bool value);
  Attribute(int64_t value);
  Attribute(int value) : Attribute(int64_t{value}) {}
  Attribute(double value);
  Attribute(std::string value);
  Attribute(std::string_view value) : Attribute(std::string(value)) {}
  Attribute(const char* value) : Attribute(std::string(value)) {}
  Attribute(DType value);
  Attribute(Ints values);
  Attribute(Floats values);
  Attribute(Strings values);
  Attribute(Dims values);
  Attribute(Tensor value);
  // NOLINTEND(google-explicit-constructor)

  explicit operator bool() const { return storage_ != nullptr; }
  Kind kind() const;
  bool is_weight() const { return kind() == Kind::Tensor && as_tensor().size() > kLargestInlineTensor; }

  bool as_bool() const;
  int64_t as_int() const;
  double as_float() const;
  const std::string& as_string() const;
  DType as_dtype() const;
  const Ints& as_ints() const;
  const Floats& as_floats() const;
  const Strings& as_strings() const;
  const Dims& as_dims() const;
  const Tensor& as_tensor() const;

  /// The same value as another kind, where files and people mix them up: 1 for true, 2 for 2.0, 3 for [3].
  /// Fails if there is none.
  Attribute converted_to(Kind kind) const;

  std::string str() const;
  /// Equal attributes of one context's ops have the same identity.
  const void* identity() const { return storage_.get(); }

 private:
  struct Storage;
  template <class T>
  const T& get(Kind expected) const;

  std::shared_ptr<const Storage> storage_;
};

struct NamedAttribute {
  std::string_view name;
  Attribute value;
};
using Attributes = std::vector<NamedAttribute>;

}  // namespace pirogue
