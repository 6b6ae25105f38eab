#pragma once

#include <map>
#include <unordered_map>

#include "pir/operation.h"

namespace pirogue::expr {

/// Reads a kernel's i64 scalars as polynomials, in the normal form that the sizes of tensors have.
///
/// Sums and products are exact even where they wrap. Division, remainder, min and max are analysed only where
/// both sides are made of sizes and loop counters, which are not negative and do not overflow.
class IndexAlgebra {
 public:
  /// What cannot be analysed is a symbol.
  Dim of(Value* value) { return describe(value).dim; }
  Value* value_of(const std::string& symbol) const { return symbols_.at(symbol); }
  /// Whether `value` is arithmetic that was analysed, and so is no symbol.
  bool is_transparent(Value* value);
  /// `value`, with `to` substituted for `counters`.
  Dim with(Value* value, const Values& counters, const Dims& to);
  /// By how much `value` changes when `counter` goes up by one.
  Dim stride(Value* value, Value* counter) { return with(value, {counter}, {of(counter) + 1}) - of(value); }

 private:
  struct Index {
    Dim dim;
    bool is_bounded;
  };

  Index describe(Value* value);
  Index combine(const Operation& op);
  Dim new_symbol(Value* value);
  bool is_positive(const Dim& dim) const;
  Dim upper_bound(const Dim& dim);
  Dim quotient(const Dim& a, const Dim& b);

  std::unordered_map<const Value*, Index> known_;
  std::map<std::string, Value*> symbols_;
};

}  // namespace pirogue::expr
