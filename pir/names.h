#pragma once

#include <string>
#include <string_view>

#include "pir/attribute.h"

/// Ops and attributes are named by constants, so that a misspelt one does not compile. Plug-ins and the parser may
/// still look them up by string.
namespace pirogue {

/// `tensor::kAddOp`, for the op `tensor.add`.
class OpName {
 public:
  constexpr explicit OpName(std::string_view text) : text_(text) {}

  // NOLINTBEGIN(google-explicit-constructor): tables and builders take plug-ins' names too
  constexpr operator std::string_view() const { return text_; }
  operator std::string() const { return str(); }
  // NOLINTEND(google-explicit-constructor)

  std::string str() const { return std::string(text_); }
  /// Without its dialect.
  constexpr std::string_view short_name() const { return text_.substr(text_.find('.') + 1); }

  friend constexpr bool operator==(OpName a, std::string_view b) { return a.text_ == b; }
  friend constexpr bool operator==(OpName a, OpName b) = default;

 private:
  std::string_view text_;
};

/// The name of an attribute, with the C++ type that it is read as.
template <class T>
class AttrKey {
 public:
  constexpr explicit AttrKey(std::string_view name) : name_(name) {}
  constexpr operator std::string_view() const { return name_; }  // NOLINT(google-explicit-constructor)

 private:
  std::string_view name_;
};

/// Of an op with `Trait::Constant`.
inline constexpr AttrKey<Weight> kValueAttr("value");

}  // namespace pirogue
