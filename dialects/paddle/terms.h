#pragma once

#include <optional>

#include "dialects/paddle/lowering.h"
#include "dialects/tensor/term.h"

/// For lowerings that are written as formulas.
namespace pirogue::paddle {

using tensor::concat;
using tensor::Term;
using tensor::Terms;
using tensor::values_of;

inline Term term(Lowering& l, std::string_view slot) { return {l, l.input(slot)}; }

inline Term term(Lowering& l, std::string_view slot, int64_t rank) {
  return with_location(slot, [&] { return term(l, slot).with_rank(rank); });
}

inline std::optional<Term> optional_term(Lowering& l, std::string_view slot) {
  return l.optional_input(slot) ? std::optional(term(l, slot)) : std::nullopt;
}

/// An attribute that counts something. The limit keeps products of a few such within i64.
inline int64_t positive(const Lowering& l, std::string_view attr_name) {
  constexpr int64_t kLargest = 1 << 20;
  if (l.integer(attr_name) < 1 || l.integer(attr_name) > kLargest) l.refuse(attr_name);
  return l.integer(attr_name);
}

/// Whether two tensors are equal as Paddle compares them: floats may differ by less than 1e-8.
Term nearly_equal(Term x, Term y);

}  // namespace pirogue::paddle
