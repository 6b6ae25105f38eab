#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/error.h"

namespace pirogue {

/// An integer known to some degree: a constant, a polynomial over symbols (`(W + 3) / 4`), or unknown (`?`).
///
/// Symbols stand for sizes, so they are never negative. Results are kept in a normal form, in which equal
/// polynomials compare equal. What overflows, or grows too long to be of use, becomes unknown.
class Dim {
 public:
  struct Polynomial;
  /// The outermost operation, for code that computes a Dim. A constant or a symbol is a leaf.
  struct Parts {
    enum class Kind : uint8_t { Leaf, Sum, Product, Quotient, Min, Max, Broadcast } kind;
    std::vector<Dim> operands;
  };

  Dim(int64_t value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor): an integer is a Dim
  explicit Dim(std::shared_ptr<const Polynomial> polynomial) : polynomial_(std::move(polynomial)) {}
  static Dim symbol(std::string name);
  static Dim unknown();

  bool is_constant() const { return polynomial_ == nullptr; }
  bool is_unknown() const;
  bool is_nonnegative() const;
  /// The value of a constant.
  int64_t value() const { return value_; }
  /// The name, if this is a bare symbol.
  std::optional<std::string> symbol_name() const;
  const Polynomial* polynomial() const { return polynomial_.get(); }

  Parts parts() const;
  Dim substitute(const std::function<Dim(const std::string& symbol)>& value_of) const;
  std::string str() const;

  /// Whether the two are spelt alike. Two unknowns are; ask `provably_equal` about the integers.
  friend bool operator==(const Dim& a, const Dim& b);

 private:
  int64_t value_ = 0;
  std::shared_ptr<const Polynomial> polynomial_;
};

using Dims = std::vector<Dim>;

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator*(const Dim& a, const Dim& b);
/// Rounds down. Unknown if `b` is zero.
Dim operator/(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
/// The size that two broadcast sizes give: whichever is not 1.
Dim broadcast(const Dim& a, const Dim& b);

inline bool provably_equal(const Dim& a, const Dim& b) { return a == b && !a.is_unknown(); }
/// For checks: see `GuardScope`.
bool provably_different(const Dim& a, const Dim& b);
inline bool provably_less(const Dim& a, const Dim& b) {
  return a.is_constant() && b.is_constant() ? a.value() < b.value() : (b - a - 1).is_nonnegative();
}

Dim product(const Dims& dims);
/// The values, if every one is a constant.
std::optional<std::vector<int64_t>> constant_values(const Dims& dims);

}  // namespace pirogue
