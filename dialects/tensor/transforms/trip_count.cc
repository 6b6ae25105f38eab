#include "dialects/tensor/transforms/trip_count.h"

#include <algorithm>
#include <limits>
#include <map>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/wrapping.h"
#include "pir/op_view.h"
#include "pir/walk.h"

namespace pirogue::tensor {
namespace {

using Wide = __int128_t;

/// Steps and offsets beyond this are not followed, so that sums of them cannot overflow.
constexpr int64_t kLargestStep = int64_t{1} << 32;

std::optional<int64_t> constant_integer(const Value* value) {
  const Weight* tensor = value->constant();
  return tensor && tensor->size() == 1 && !is_float(tensor->dtype()) ? std::optional(tensor->ints()[0]) : std::nullopt;
}

const Value* without_views(const Value* value) {
  while (value->producer() && value->producer()->has(Trait::View)) value = value->producer()->operand(0);
  return value;
}

const Value* without_widening(const Value* value) {
  const Operation* cast = (value = without_views(value))->producer(kCastOp);
  const bool widens = cast && is_signed(cast->operand(0)->dtype()) && is_signed(value->dtype()) &&
                      cast->operand(0)->dtype() <= value->dtype();
  return widens ? without_widening(cast->operand(0)) : value;
}

/// `base + offset`.
struct Shifted {
  const Value* base;
  int64_t offset = 0;
};

Shifted as_shifted(const Value* value) {
  const Operation* op = (value = without_views(value))->producer();
  if (!op || (!op->is(kAddOp) && !op->is(kSubOp))) return {value};
  const size_t constant = op->is(kAddOp) && constant_integer(op->operand(0)) ? 0 : 1;
  const auto amount = constant_integer(op->operand(constant));
  if (!amount || *amount < -kLargestStep || *amount > kLargestStep) return {value};
  const auto [base, offset] = as_shifted(op->operand(1 - constant));
  return {base, offset + (op->is(kAddOp) ? *amount : -*amount)};
}

/// A test of two integers, as the signs of `left - right` for which it holds.
struct Comparison {
  const Value *left, *right;
  bool if_below, if_equal, if_above;

  Comparison swapped() const { return {right, left, if_above, if_equal, if_below}; }
  bool is_same_test(const Comparison& other) const {
    return if_below == other.if_below && if_equal == other.if_equal && if_above == other.if_above;
  }
};

std::optional<Comparison> as_comparison(const Value* condition) {
  const Operation* op = without_views(condition)->producer();
  if (op && op->is(kNotOp)) {
    const auto inner = as_comparison(op->operand(0));
    if (!inner) return std::nullopt;
    return Comparison{inner->left, inner->right, !inner->if_below, !inner->if_equal, !inner->if_above};
  }
  if (!op || op->operands().size() != 2 || !op->has(Trait::Elementwise) || !is_signed(op->operand(0)->dtype())) {
    return std::nullopt;
  }
  const Value *left = without_widening(op->operand(0)), *right = without_widening(op->operand(1));
  if (op->is(kLessOp) || op->is(kLessEqualOp)) {
    return Comparison{left, right, true, op->is(kLessEqualOp), false};
  }
  if (op->is(kEqualOp)) return Comparison{left, right, false, true, false};
  return op->is(kNotEqualOp) ? std::optional(Comparison{left, right, true, false, true}) : std::nullopt;
}

/// Expresses integer values as polynomials.
class Polynomials {
 public:
  Dim of(const Value* value) {
    if (const auto number = constant_integer(value)) return *number;
    if (is_size(value)) return value->facts().elements->front();
    const auto [base, offset] = as_shifted(value);
    if (base != value) return of(base) + offset;
    std::string name = "%" + (value->name().empty() ? "value" : value->name());
    while (owners_.try_emplace(name, value).first->second != value) name += "'";
    return Dim::symbol(name);
  }

  /// Whether inference knows it in terms of the sizes of tensors, which stay far from the ends of i64.
  static bool is_size(const Value* value) {
    const auto elements = unwrapped_elements(value->facts());
    return elements && elements->size() == 1 && !elements->front().is_unknown();
  }

 private:
  std::map<std::string, const Value*> owners_;
};

/// A loop whose k-th trip, from 0, ends by testing `first + k * step` against `bound`.
struct CountedLoop {
  Comparison test;
  DType dtype;
  Dim first, bound;
  int64_t step;
};

std::optional<CountedLoop> as_counted(LoopOp loop, const Comparison& test, Polynomials& polynomials) {
  const Block& body = loop.body();
  const auto [counter, offset] = as_shifted(test.left);
  if (counter->producer() || counter->block() != &body) return std::nullopt;
  const auto [previous, step] = as_shifted(loop.next(counter->index()));
  const bool is_invariant = test.right->block() != &body || test.right->constant() || Polynomials::is_size(test.right);
  if (previous != counter || step == 0 || !is_invariant) return std::nullopt;
  return CountedLoop{test, counter->dtype(), polynomials.of(loop.initial(counter->index())) + offset,
                     polynomials.of(test.right), step};
}

bool fits(DType dtype, Wide value) {
  return value == static_cast<int64_t>(value) && wrap_to(dtype, static_cast<int64_t>(value)) == value;
}

/// The trips after the first.
std::optional<int64_t> later_trips(const CountedLoop& loop) {
  const Comparison forward = loop.step > 0 ? loop.test : loop.test.swapped();
  const Wide first = loop.first.value(), step = std::abs(loop.step),
             distance = (loop.bound.value() - first) * (loop.step > 0 ? 1 : -1);
  // The counter passes through what is below the bound, then perhaps the bound itself, then what is above.
  Wide trips = distance > 0 && forward.if_below ? (distance + step - 1) / step : 0;
  if (trips * step == distance && forward.if_equal) ++trips;
  const bool goes_on = trips * step > distance && forward.if_above;
  if (goes_on || !fits(loop.dtype, first) || !fits(loop.dtype, first + trips * loop.step) ||
      !fits(DType::I64, trips + 1)) {
    return std::nullopt;
  }
  return static_cast<int64_t>(trips);
}

/// For a counter that moves towards its bound. Where it is negative, there are none.
std::optional<TripCount> symbolic_later_trips(const CountedLoop& loop) {
  const Comparison forward = loop.step > 0 ? loop.test : loop.test.swapped();
  if (!forward.if_below || forward.if_above) return std::nullopt;
  const int64_t direction = loop.step > 0 ? 1 : -1, overshoot = loop.step - (forward.if_equal ? 0 : direction);
  const bool is_safe = loop.bound.is_constant() ? fits(loop.dtype, Wide{loop.bound.value()} + overshoot)
                       : overshoot == 0         ? loop.test.right->dtype() <= loop.dtype
                                                : loop.dtype == DType::I64 && Polynomials::is_size(loop.test.right);
  const Dim distance = (loop.bound - loop.first) * direction + (forward.if_equal ? 1 : 0);
  return TripCount{.formula = ceil_div(distance, std::abs(loop.step)), .may_overflow = !is_safe};
}

/// Whether `condition` is the loop's own test, one step before its first.
bool is_test_before(const CountedLoop& loop, const Value* condition, Polynomials& polynomials) {
  const auto test = as_comparison(condition);
  const auto matches = [&](const Comparison& way) {
    return way.is_same_test(loop.test) && polynomials.of(way.left) == loop.first - loop.step &&
           polynomials.of(way.right) == loop.bound;
  };
  return test && (matches(*test) || matches(test->swapped()));
}

}  // namespace

std::optional<int64_t> TripCount::constant() const {
  return formula.is_constant() && !guard && !may_overflow ? std::optional(std::max(formula.value(), least))
                                                          : std::nullopt;
}

std::string TripCount::str() const {
  std::string text = formula.is_constant() ? std::to_string(std::max(formula.value(), least))
                                           : fmt::format("max({}, {})", formula, least);
  if (guard) text += " if it starts";
  return may_overflow ? text + ", unless the counter overflows" : text;
}

std::optional<TripCount> trip_count(const Operation& op) {
  const auto loop = LoopOp::cast(op);
  const auto starts = constant_integer(loop.initial_condition());
  if (starts == 0) return TripCount{0};
  const Value *again = loop.next_condition(), *guard = starts ? nullptr : loop.initial_condition();
  if (constant_integer(again) == 0) return TripCount{1, 1, guard};

  Polynomials polynomials;
  const auto test = as_comparison(again);
  std::optional<CountedLoop> counted = test ? as_counted(loop, *test, polynomials) : std::nullopt;
  if (test && !counted) counted = as_counted(loop, test->swapped(), polynomials);
  if (!counted) return std::nullopt;
  if (counted->first.is_constant() && counted->bound.is_constant()) {
    const auto later = later_trips(*counted);
    return later ? std::optional(TripCount{*later + 1, 1, guard}) : std::nullopt;
  }

  std::optional<TripCount> count = symbolic_later_trips(*counted);
  if (count) count->formula = count->formula + 1;
  if (!count || count->formula.is_unknown()) return std::nullopt;
  if (guard && is_test_before(*counted, guard, polynomials)) return count;
  return TripCount{count->formula, 1, guard, count->may_overflow || !counted->first.is_constant()};
}

void annotate_trip_counts(Block& block) {
  for (Operation* loop : ops_with(Trait::Loop, block)) {
    const auto count = trip_count(*loop);
    loop->set_attr(kTripsAttr, count ? count->str() : "");
  }
}

}  // namespace pirogue::tensor
