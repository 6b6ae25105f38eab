#include "pir/dim.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>

#include "pir/guards.h"

namespace pirogue {
namespace {

/// Longer expressions prove nothing in practice, and would make deep networks cost exponential time.
constexpr size_t kLongestText = 160;

/// A factor that polynomial arithmetic cannot look into. Its text is its identity.
struct Atom {
  using Kind = Dim::Parts::Kind;
  Kind kind;
  std::string text;
  Dim left, right;

  bool operator==(const Atom& other) const { return text == other.text; }
  auto operator<=>(const Atom& other) const { return text <=> other.text; }
};

using Monomial = std::vector<Atom>;         // sorted; empty for the constant term
using Terms = std::map<Monomial, int64_t>;  // coefficients

}  // namespace

struct Dim::Polynomial {
  Terms terms;
  std::string text;
};

namespace {

Terms terms_of(const Dim& dim) { return dim.is_constant() ? Terms{{{}, dim.value()}} : dim.polynomial()->terms; }

std::string term_text(const Monomial& monomial, int64_t size, bool negated) {
  std::string text = size != 1 || monomial.empty() ? std::to_string(size) : "";
  const bool alone = text.empty() && monomial.size() == 1 && !negated;
  for (const Atom& atom : monomial) {
    if (!text.empty()) text += " * ";
    text += atom.kind == Atom::Kind::Quotient && !alone ? "(" + atom.text + ")" : atom.text;
  }
  return text;
}

std::string sum_text(const Terms& terms) {
  std::string text;
  const auto append = [&](const Monomial& monomial, int64_t coefficient) {
    const bool leading_minus = text.empty() && coefficient < 0;
    if (!text.empty()) text += coefficient < 0 ? " - " : " + ";
    if (leading_minus) text += '-';
    text += term_text(monomial, std::abs(coefficient), leading_minus);
  };
  for (const auto& [monomial, coefficient] : terms) {
    if (!monomial.empty()) append(monomial, coefficient);
  }
  if (terms.contains({})) append({}, terms.at({}));
  return text;
}

Dim from_terms(Terms terms) {
  std::erase_if(terms, [](const auto& term) { return term.second == 0; });
  if (terms.empty()) return 0;
  if (terms.size() == 1 && terms.contains({})) return terms.at({});
  const auto has_no_negative = [](const auto& term) { return term.second == std::numeric_limits<int64_t>::min(); };
  if (std::ranges::any_of(terms, has_no_negative)) return Dim::unknown();
  std::string text = sum_text(terms);
  if (text.size() > kLongestText) return Dim::unknown();
  return Dim(std::make_shared<Dim::Polynomial>(Dim::Polynomial{std::move(terms), std::move(text)}));
}

Dim from_atom(Atom atom) { return from_terms({{Monomial{std::move(atom)}, 1}}); }

const Atom* as_atom(const Dim& dim) {
  if (dim.is_constant() || dim.polynomial()->terms.size() != 1) return nullptr;
  const auto& [monomial, coefficient] = *dim.polynomial()->terms.begin();
  return coefficient == 1 && monomial.size() == 1 ? &monomial.front() : nullptr;
}

Dim symmetric_call(Atom::Kind kind, const char* name, Dim a, Dim b) {
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  for (const auto& [outer, other] : {std::pair{a, b}, std::pair{b, a}}) {
    const Atom* atom = as_atom(outer);
    if (atom && atom->kind == kind && (atom->left == other || atom->right == other)) return outer;
  }
  if (a.str() < b.str()) std::swap(a, b);
  return from_atom({kind, fmt::format("{}({}, {})", name, a, b), a, b});
}

Dim quotient_atom(const Dim& a, const Dim& b) {
  const auto operand = [](const Dim& dim) {
    const Atom* atom = as_atom(dim);
    const bool bare = dim.is_constant() || (atom && atom->kind != Atom::Kind::Quotient);
    return bare ? dim.str() : "(" + dim.str() + ")";
  };
  return from_atom({Atom::Kind::Quotient, operand(a) + " / " + operand(b), a, b});
}

int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

/// Takes out what a positive constant divides, so that chains of strides end as one `(W + k) / n`.
Dim divide_by_constant(const Dim& dividend, int64_t divisor) {
  Terms whole, rest;
  int64_t common = divisor;
  for (const auto& [monomial, coefficient] : dividend.polynomial()->terms) {
    if (monomial.empty()) {
      whole[monomial] = floor_div(coefficient, divisor);
      rest[monomial] = coefficient % divisor + (coefficient % divisor < 0 ? divisor : 0);
    } else if (coefficient % divisor == 0) {
      whole[monomial] = coefficient / divisor;
    } else {
      rest[monomial] = coefficient;
      common = std::gcd(common, coefficient);
    }
  }
  for (auto& [monomial, coefficient] : rest) coefficient /= common;
  divisor /= common;
  const int64_t offset = rest[{}];
  rest.erase(Monomial{});
  const Dim variable = from_terms(rest);
  if (variable == 0) return from_terms(whole);
  if (variable.is_unknown()) return Dim::unknown();
  const Atom* inner = as_atom(variable);
  if (inner && inner->kind == Atom::Kind::Quotient && inner->right.is_constant()) {
    return from_terms(whole) + (inner->left + inner->right * offset) / (inner->right * divisor);
  }
  return from_terms(whole) + quotient_atom(variable + offset, divisor);
}

/// The quotient by a single term that divides every term, as the -1 of a reshape needs.
std::optional<Dim> divide_exactly(const Dim& dividend, const Dim& divisor) {
  if (divisor.polynomial()->terms.size() != 1) return std::nullopt;
  const auto& [factors, scale] = *divisor.polynomial()->terms.begin();
  Terms quotient;
  for (const auto& [monomial, coefficient] : terms_of(dividend)) {
    if (!std::ranges::includes(monomial, factors) || coefficient % scale != 0) return std::nullopt;
    Monomial left_over;
    std::ranges::set_difference(monomial, factors, std::back_inserter(left_over));
    quotient[left_over] = coefficient / scale;
  }
  return from_terms(quotient);
}

bool is_nonnegative_atom(const Atom& atom) {
  if (atom.kind == Atom::Kind::Leaf || atom.kind == Atom::Kind::Broadcast) return true;
  if (atom.kind == Atom::Kind::Max) return atom.left.is_nonnegative() || atom.right.is_nonnegative();
  return atom.left.is_nonnegative() && atom.right.is_nonnegative();
}

Dim substitute_atom(const Atom& atom, const std::function<Dim(const std::string&)>& value_of) {
  if (atom.kind == Atom::Kind::Leaf) return value_of(atom.text);
  const Dim a = atom.left.substitute(value_of), b = atom.right.substitute(value_of);
  if (atom.kind == Atom::Kind::Quotient) return a / b;
  if (atom.kind == Atom::Kind::Broadcast) return broadcast(a, b);
  return atom.kind == Atom::Kind::Min ? min(a, b) : max(a, b);
}

}  // namespace

Dim Dim::symbol(std::string name) { return from_atom({Atom::Kind::Leaf, std::move(name), 0, 0}); }

Dim Dim::unknown() {
  static const auto unknown = std::make_shared<const Polynomial>(Polynomial{{}, "?"});
  return Dim(unknown);
}

bool Dim::is_unknown() const { return polynomial_ && polynomial_->terms.empty(); }

bool Dim::is_nonnegative() const {
  if (is_constant()) return value_ >= 0;
  return !is_unknown() && std::ranges::all_of(polynomial_->terms, [](const auto& term) {
    return term.second >= 0 && std::ranges::all_of(term.first, is_nonnegative_atom);
  });
}

std::optional<std::string> Dim::symbol_name() const {
  const Atom* atom = as_atom(*this);
  return atom && atom->kind == Atom::Kind::Leaf ? std::optional(atom->text) : std::nullopt;
}

Dim::Parts Dim::parts() const {
  if (is_constant() || is_unknown() || symbol_name()) return {Parts::Kind::Leaf};
  if (const Atom* atom = as_atom(*this)) return {atom->kind, {atom->left, atom->right}};
  Dims operands;
  if (polynomial_->terms.size() > 1) {
    for (const auto& term : polynomial_->terms) operands.push_back(from_terms({term}));
    return {Parts::Kind::Sum, operands};
  }
  const auto& [monomial, coefficient] = *polynomial_->terms.begin();
  if (coefficient != 1) operands.emplace_back(coefficient);
  for (const Atom& atom : monomial) operands.push_back(from_atom(atom));
  return {Parts::Kind::Product, operands};
}

Dim Dim::substitute(const std::function<Dim(const std::string&)>& value_of) const {
  if (is_constant() || is_unknown()) return *this;
  Dim sum = 0;
  for (const auto& [monomial, coefficient] : polynomial_->terms) {
    Dim term = coefficient;
    for (const Atom& atom : monomial) term = term * substitute_atom(atom, value_of);
    sum = sum + term;
  }
  return sum;
}

std::string Dim::str() const { return is_constant() ? std::to_string(value_) : polynomial_->text; }

bool operator==(const Dim& a, const Dim& b) {
  if (a.is_constant() || b.is_constant()) return a.is_constant() && b.is_constant() && a.value_ == b.value_;
  return a.polynomial_->text == b.polynomial_->text;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) {
    int64_t sum = 0;
    return __builtin_add_overflow(a.value(), b.value(), &sum) ? Dim::unknown() : sum;
  }
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  Terms sum = terms_of(a);
  for (const auto& [monomial, coefficient] : terms_of(b)) {
    if (__builtin_add_overflow(sum[monomial], coefficient, &sum[monomial])) return Dim::unknown();
  }
  return from_terms(std::move(sum));
}

Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }

Dim operator*(const Dim& a, const Dim& b) {
  int64_t scale = 0;
  if (a.is_constant() && b.is_constant()) {
    return __builtin_mul_overflow(a.value(), b.value(), &scale) ? Dim::unknown() : scale;
  }
  if (a == 0 || b == 0) return 0;
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  Terms sum;
  for (const auto& [left, left_scale] : terms_of(a)) {
    for (const auto& [right, right_scale] : terms_of(b)) {
      Monomial monomial;
      std::ranges::merge(left, right, std::back_inserter(monomial));
      if (__builtin_mul_overflow(left_scale, right_scale, &scale) ||
          __builtin_add_overflow(sum[monomial], scale, &sum[monomial])) {
        return Dim::unknown();
      }
    }
  }
  return from_terms(std::move(sum));
}

Dim operator/(const Dim& a, const Dim& b) {
  if (a.is_unknown() || b.is_unknown() || b == 0) return Dim::unknown();
  if (!b.is_constant()) return a == b ? 1 : divide_exactly(a, b).value_or(quotient_atom(a, b));
  if (b.value() < 0) return (a * -1) / (b * -1);
  return a.is_constant() ? floor_div(a.value(), b.value()) : divide_by_constant(a, b.value());
}

Dim ceil_div(const Dim& a, const Dim& b) { return (a + b - 1) / b; }

Dim min(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return std::min(a.value(), b.value());
  if ((b - a).is_nonnegative()) return a;
  if ((a - b).is_nonnegative()) return b;
  return symmetric_call(Atom::Kind::Min, "min", a, b);
}

Dim max(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return std::max(a.value(), b.value());
  if ((a - b).is_nonnegative()) return a;
  if ((b - a).is_nonnegative()) return b;
  return symmetric_call(Atom::Kind::Max, "max", a, b);
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (a == 1) return b;
  if (b == 1) return a;
  GuardScope::record(Guard::Relation::Broadcasts, a, b);
  if (a == b || a.is_constant()) return a;
  if (b.is_constant()) return b;
  return symmetric_call(Atom::Kind::Broadcast, "broadcast", a, b);
}

Dim product(const Dims& dims) { return std::accumulate(dims.begin(), dims.end(), Dim(1), std::multiplies<>()); }

std::optional<std::vector<int64_t>> constant_values(const Dims& dims) {
  std::vector<int64_t> values;
  for (const Dim& dim : dims) {
    if (!dim.is_constant()) return std::nullopt;
    values.push_back(dim.value());
  }
  return values;
}

}  // namespace pirogue
