#pragma once

#include <concepts>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pir/type.h"

namespace pirogue {

using Strings = std::vector<std::string>;

/// A tensor with more elements than this is a weight: it is stored beside the text, and is never interned, so
/// that its memory goes when the last op that holds it does.
inline constexpr int64_t kLargestInlineTensor = 16;

/// An enum that is stored as a string. `spellings(E)` lists those in the order of its values.
template <class E>
concept SpeltEnum = requires(E value) { spellings(value); };

template <SpeltEnum E>
constexpr std::string_view name_of(E value) {
  return spellings(value)[static_cast<size_t>(value)];
}

/// The index of `text`. Fails if it is none of them.
size_t index_among(std::span<const char* const> spellings, std::string_view text);

template <SpeltEnum E>
E enum_named(std::string_view text) {
  return static_cast<E>(index_among(spellings(E{}), text));
}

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
  Attribute(const Tensor& value) : Attribute(Weight(value)) {}
  Attribute(Weight value);
  template <SpeltEnum E>
  Attribute(E value) : Attribute(name_of(value)) {}
  // NOLINTEND(google-explicit-constructor)

  explicit operator bool() const { return storage_ != nullptr; }
  Kind kind() const;
  bool is_weight() const { return kind() == Kind::Tensor && as_weight().size() > kLargestInlineTensor; }

  bool as_bool() const;
  int64_t as_int() const;
  double as_float() const;
  const std::string& as_string() const;
  DType as_dtype() const;
  const Ints& as_ints() const;
  const Floats& as_floats() const;
  const Strings& as_strings() const;
  const Dims& as_dims() const;
  const Weight& as_weight() const;
  Tensor as_tensor() const { return as_weight().load(); }

  template <class T>
  decltype(auto) as() const {
    if constexpr (SpeltEnum<T>) {
      return enum_named<T>(as_string());
    } else if constexpr (std::is_scalar_v<T>) {
      return T(get<T>());
    } else {
      return get<T>();
    }
  }

  /// The kind that holds a `T`.
  template <class T>
  static Kind kind_of() {
    return Attribute(T{}).kind();
  }

  /// The same value as another kind, where files and people mix them up: 1 for true, 2 for 2.0, 3 for [3].
  /// Fails if there is none.
  Attribute converted_to(Kind kind) const;

  std::string str() const;
  /// Equal attributes of one context's ops have the same identity.
  const void* identity() const { return storage_.get(); }

 private:
  struct Storage;
  template <class T>
  const T& get() const;

  std::shared_ptr<const Storage> storage_;
};

struct NamedAttribute {
  std::string_view name;
  Attribute value;
};
using Attributes = std::vector<NamedAttribute>;

}  // namespace pirogue
