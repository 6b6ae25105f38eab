// Comparisons, logic and selection. Comparisons of sizes are folded here, since ranks depend on them.

#include <algorithm>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/wrapping.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

using Decide = std::optional<bool> (*)(const Dim&, const Dim&);

std::optional<bool> is_less(const Dim& a, const Dim& b) {
  if (provably_less(a, b)) return true;
  const bool is_not = a.is_constant() && b.is_constant() ? true : (a - b).is_nonnegative();
  return is_not ? std::optional(false) : std::nullopt;
}

std::optional<bool> is_at_most(const Dim& a, const Dim& b) {
  const auto is_more = is_less(b, a);
  return is_more ? std::optional(!*is_more) : std::nullopt;
}

std::optional<bool> is_equal(const Dim& a, const Dim& b) {
  if (provably_equal(a, b)) return true;
  return provably_less(a, b) || provably_less(b, a) ? std::optional(false) : std::nullopt;
}

std::optional<Dims> sizes_in(const Term& x) {
  if (x.dtype() != DType::Bool) return tensor::unwrapped_elements(x.facts());
  const auto flags = x.type().has_rank() && x.rank() <= 1 ? known_integers(x) : std::nullopt;
  return flags ? std::optional(Dims(flags->begin(), flags->end())) : std::nullopt;
}

Term decided(const Call& c, OpName op, const Term& a, const Term& b, Decide decide) {
  const Term result = a.apply(op, {b});
  const auto left = sizes_in(a), right = sizes_in(b);
  if (!left || !right || left->empty() || right->empty() || result.dtype() != DType::Bool) return result;
  Ints answers;
  for (size_t i = 0; i < std::max(left->size(), right->size()); ++i) {
    const auto answer = decide((*left)[i % left->size()], (*right)[i % right->size()]);
    if (!answer) return result;
    answers.push_back(*answer);
  }
  return c.constant(Tensor::of_ints(DType::Bool, *result.type().static_shape(), answers));
}

Terms equal(Call& c) { return {decided(c, tensor::kEqualOp, c[0], c[1], is_equal)}; }
Terms less(Call& c) { return {decided(c, tensor::kLessOp, c[0], c[1], is_less)}; }
Terms greater(Call& c) { return {decided(c, tensor::kLessOp, c[1], c[0], is_less)}; }
Terms at_most(Call& c) { return {decided(c, tensor::kLessEqualOp, c[0], c[1], is_at_most)}; }
Terms at_least(Call& c) { return {decided(c, tensor::kLessEqualOp, c[1], c[0], is_at_most)}; }

Terms both(Call& c) {
  return {decided(c, tensor::kAndOp, c[0], c[1],
                  [](const Dim& a, const Dim& b) { return std::optional(a == 1 && b == 1); })};
}
Terms either(Call& c) {
  return {decided(c, tensor::kOrOp, c[0], c[1],
                  [](const Dim& a, const Dim& b) { return std::optional(a == 1 || b == 1); })};
}
Terms differ(Call& c) { return {c[0].apply(tensor::kXorOp, {c[1]})}; }

Terms invert(Call& c) {
  const Term x = c[0];
  return {x.dtype() == DType::Bool && sizes_in(x) ? decided(c, tensor::kEqualOp, x, x.like(0), is_equal)
                                                  : x.apply(tensor::kNotOp)};
}

// Shape inference follows sizes through a gather, but not through a select.
Terms where(Call& c) {
  const Term first = c[1], second = c[2], result = select(c[0], first, second);
  const auto flags = sizes_in(c[0]);
  const auto &yes = first.facts().elements, &no = second.facts().elements;
  if (!flags || !yes || !no || flags->empty() || yes->empty() || no->empty()) return {result};
  const Shape shape = *result.type().static_shape();
  Ints indices;
  for (int64_t i = 0; i < element_count(shape); ++i) {
    indices.push_back((*flags)[i % flags->size()] == 1 ? i % yes->size() : yes->size() + i % no->size());
  }
  return {concat({first.flatten(), second.flatten()}).gather(c.constant(Tensor::of_ints(DType::I64, shape, indices)))};
}

Terms is_infinite(Call& c) {
  const Term x = c[0];
  const auto is = [&](std::string_view name, double end) { return (x == end) & c.flag(name, true); };
  return {is("detect_positive", kInfinity) | is("detect_negative", -kInfinity)};
}

}  // namespace

Rows comparison_rows() {
  return {{"Equal", equal, 2},
          {"Less", less, 2},
          {"Greater", greater, 2},
          {"LessOrEqual", at_most, 2},
          {"GreaterOrEqual", at_least, 2},
          {"And", both, 2},
          {"BitwiseAnd", both, 2},
          {"Or", either, 2},
          {"BitwiseOr", either, 2},
          {"Xor", differ, 2},
          {"BitwiseXor", differ, 2},
          {"Not", invert},
          {"BitwiseNot", invert},
          {"Where", where, 3},
          {"IsNaN", [](Call& c) { return Terms{is_nan(c[0])}; }},
          {"IsInf", is_infinite, 1, "detect_positive detect_negative"}};
}

}  // namespace pirogue::onnx::reading
