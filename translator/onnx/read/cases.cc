#include "translator/onnx/read/cases.h"

#include <algorithm>
#include <span>
#include <unordered_set>

#include "dialects/tensor/flow.h"
#include "dialects/tensor/ops.h"
#include "support/text.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/translator.h"

namespace pirogue::onnx::reading {
namespace {

/// The rank bound for a tensor whose producers give none.
constexpr int64_t kMaxUnknownRank = 8;

/// A binary search by branches. `cases` is sorted, and contains `number`.
Terms branch_on(const Term& number, std::span<const int64_t> cases, const std::function<Terms(int64_t)>& build) {
  if (cases.size() == 1) return build(cases[0]);
  const size_t half = cases.size() / 2;
  return tensor::cond(
      number < cases[half], [&] { return branch_on(number, cases.first(half), build); },
      [&] { return branch_on(number, cases.subspan(half), build); });
}

/// Branches on `number`, which errors call the `what` of `x`. If no case can be built, rethrows the last error.
Terms by_case(Translator& t, const Term& x, const Term& number, std::string_view what, const Ints& cases,
              const std::function<Terms(const Term&, int64_t)>& build) {
  Ints fitting;
  for (const int64_t each : cases) {
    Block scratch(t.builder().context());
    const Entered entered(t.builder(), scratch);
    try {
      build(x, each);
      fitting.push_back(each);
    } catch (const Error&) {
      if (fitting.empty() && each == cases.back()) throw;
    }
    t.forget_refusal();
  }
  const Term checked_x = x.checked((number == x.integers(fitting)).total(Reduction::Max),
                                   fmt::format("the {} of an input must be among {}", what, bracketed(fitting)));
  return branch_on(number, fitting, [&](int64_t each) { return build(checked_x, each); });
}

/// An upper bound on the rank of `x`, from its producers.
int64_t max_rank(const Value* x) {
  int64_t upper = 0;
  std::unordered_set<const Value*> seen;
  for (std::vector<const Value*> waiting = {x}; !waiting.empty();) {
    const Value* value = waiting.back();
    waiting.pop_back();
    if (!seen.insert(value).second || !value->type().is_tensor()) continue;
    const Operation* op = value->producer();
    if (value->type().has_rank()) {
      upper = std::max(upper, value->type().rank());
    } else if (op && op->is(tensor::kSqueezeOp) && op->attr(kAxesAttr).empty() && op->operand(0)->type().has_rank()) {
      const Dims& dims = op->operand(0)->type().dims();
      upper = std::max<int64_t>(upper, std::ssize(dims) - std::ranges::count(dims, 1));
    } else if (op && op->has(Trait::Branch)) {
      for (const auto& region : op->regions()) waiting.push_back(region->terminator().operand(value->index()));
    } else if (op && (op->has(Trait::Elementwise | Trait::AlongAxes | Trait::Reduces) || op->is(tensor::kMatmulOp) ||
                      op->is(tensor::kSqueezeOp))) {
      waiting.insert(waiting.end(), op->operands().begin(), op->operands().end());
    } else {
      upper = std::max(upper, kMaxUnknownRank);
    }
  }
  return upper;
}

}  // namespace

Terms by_rank(Translator& t, const Term& x, const std::function<Terms(const Term&)>& build) {
  return by_case(t, x, x.shape().size(0), "rank", tensor::iota(0, max_rank(x) + 1),
                 [&](const Term& checked_x, int64_t rank) { return build(checked_x.with_rank(rank)); });
}

Terms by_last_size(Translator& t, const Term& x, int64_t lower, int64_t upper,
                   const std::function<Terms(const Term&, int64_t)>& build) {
  const Dim& size = x.type().dim(-1);
  if (lower > upper || provably_less(size, lower) || provably_less(upper, size)) {
    fail("the last size of {} must be from {} to {}", x.type(), lower, upper);
  }
  if (size.is_constant()) return build(x, size.value());
  return by_case(t, x, x.size(-1), "last size", tensor::iota(lower, upper + 1), build);
}

Term by_axis(const Term& x, const Term& axis, const std::function<Term(int64_t)>& along) {
  if (const auto known = known_number(axis)) return along(truncate(*known));
  return branch_on(wrapped_axes(as_scalar(axis), x.rank()), tensor::iota(0, std::max<int64_t>(x.rank(), 1)),
                   [&](int64_t each) { return Terms{along(each)}; })[0];
}

}  // namespace pirogue::onnx::reading
