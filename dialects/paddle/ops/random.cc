// Random ops. With a seed, an op gives Paddle's CPU result on every run. Without one, or with 0, it takes its seed from
// a counter in the model's state, so a run can be repeated and resumed.

#include "dialects/paddle/ops/random.h"

#include <cfloat>
#include <cmath>
#include <functional>
#include <numbers>

#include "dialects/tensor/gradient.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/special_functions.h"

namespace pirogue::paddle {
namespace {

constexpr int kF32 = 5, kI64 = 3;

Term drawn(const Term& shape, const Term& seed, Distribution kind, DType dtype) {
  return shape.apply(tensor::kRandomOp, {seed}, {{kDistributionAttr, kind}, {kDtypeAttr, dtype}});
}

/// An op that is about to be written has none.
Term counter_of(Lowering& l) {
  return l.optional_input(kCounter) ? term(l, kCounter) : Term(l, tensor::scalar(l, DType::I64, 0));
}

/// Negative, so that it cannot collide with the small seeds that people choose.
Term counted_seed(Lowering& l, int64_t stream) {
  const Term counter = counter_of(l).reshape({});
  return -1 - counter - counter.integer(stream << 56);
}

Term seed_of(Lowering& l) {
  return l.integer("seed") != 0 ? counter_of(l).integer(l.integer("seed")) : counted_seed(l, 0);
}

Term shape_of(Lowering& l) {
  const Term shape(l, l.sizes("shape", {"ShapeTensor", "ShapeTensorList"}));
  if (!l.has_attr("input_dim_idx")) return shape;
  const Term is_batch = shape.integers(tensor::iota(0, Lowering::count_of(shape))) == l.integer("output_dim_idx");
  return select(is_batch, term(l, "Input").size(l.integer("input_dim_idx")), shape);
}

Term draw(Lowering& l, Distribution kind) {
  return drawn(shape_of(l), seed_of(l), kind, wide(dtype_of_code(l.integer("dtype"))));
}

Values finished(Lowering& l, const Term& numbers) {
  return {numbers.cast(dtype_of_code(l.integer("dtype"))), next_counter(l)};
}

Values uniform(Lowering& l) {
  if (l.integer("diag_num") != 0) l.refuse("diag_num");
  const Term unit = draw(l, Distribution::Uniform);
  const auto bound = [&](std::string_view name) { return unit.with(l.scalar(unit.dtype(), name, name)); };
  return finished(l, unit * (bound("max") - bound("min")) + bound("min"));
}

Values gaussian(Lowering& l) { return finished(l, draw(l, Distribution::Normal) * l.real("std") + l.real("mean")); }

// Truncated to [a, b], by the inverse of the distribution function. Paddle 2 has no such attributes, and counts its
// bounds in standard deviations.
Values truncated_gaussian(Lowering& l) {
  const double mean = l.real("mean"), deviation = l.real("std");
  const auto level = [&](std::string_view name) {
    return std::erf((l.flag("absolute_bounds") ? (l.real(name) - mean) / deviation : l.real(name)) /
                    std::numbers::sqrt2);
  };
  const Term unit = draw(l, Distribution::Uniform).cast(DType::F64);
  return finished(
      l, inverse_erf(unit * (level("b") - level("a")) + level("a")) * (std::numbers::sqrt2 * deviation) + mean);
}

Values randint(Lowering& l) {
  const auto low = static_cast<double>(l.integer("low")), high = static_cast<double>(l.integer("high"));
  if (low >= high) l.refuse("high");
  return finished(l, floor(drawn(shape_of(l), seed_of(l), Distribution::Uniform, DType::F64) * (high - low)) + low);
}

Values bernoulli(Lowering& l) {
  const Term chance = term(l, "X");
  return {
      chance.like(drawn(chance.shape(), seed_of(l), Distribution::Uniform, wide(chance.dtype())) < chance.widened()),
      next_counter(l)};
}

Values like_x(Lowering& l, const Term& numbers) { return {term(l, "X").like(numbers), next_counter(l)}; }

Term exponential_draws(Lowering& l, const Term& shape) { return -(-uniform_draws(l, shape)).apply(tensor::kLog1pOp); }

Values exponential(Lowering& l) { return like_x(l, exponential_draws(l, term(l, "X").shape()) / l.real("lambda")); }

Values whole_numbers(Lowering& l) {
  const auto low = static_cast<double>(l.integer("from")), high = static_cast<double>(l.integer("to"));
  if (low >= high) l.refuse("to");
  return like_x(l, floor(uniform_draws(l, term(l, "X").shape()) * (high - low)) + low);
}

Values randperm(Lowering& l) {
  const Term count(l, l.sizes("n"));
  return finished(l, uniform_draws(l, count).order(count));
}

// Without replacement, the first to arrive in a race of exponential times.
Values multinomial(Lowering& l) {
  const Term given = term(l, "X").cast(DType::F64), count(l, l.sizes("num_samples"));
  const Term needed = l.flag("replacement") ? count.like(1) : count;
  const Term x =
      given.checked(given >= 0, "a probability is negative")
          .checked(count.like(given > 0).reduce(Reduction::Sum, {-1}) >= needed, "too few categories can be drawn");
  if (!l.flag("replacement")) {
    return {(x / (exponential_draws(l, x.shape()) + DBL_MIN)).order(count, true), next_counter(l)};
  }
  const Term sums = x.apply(tensor::kScanOp, {}, {{kKindAttr, Reduction::Sum}, {kAxisAttr, -1}});
  const Term levels = uniform_draws(l, x.list({x.shape(0, x.rank() - 1), count})) * sums.from(-1, -1);
  return {sums.apply(tensor::kSearchSortedOp, {levels}, {{kRightAttr, true}}), next_counter(l)};
}

Values gumbel_softmax(Lowering& l) {
  const Term given = term(l, "X"), x = given.unsqueeze(given.rank() == 0 ? Ints{0} : Ints{}).widened();
  const int64_t axis = x.type().axis(l.integer("axis"));
  const Term logits = (x - x.like(log(exponential_draws(l, x.shape()) + DBL_MIN))) / l.real("temperature");
  const Term best = logits.apply(tensor::kArgReduceOp, {}, {{kKindAttr, Reduction::Max}, {kAxisAttr, axis}});
  const Term y = l.flag("hard") ? best == x.with(tensor::along_axis(l, x.places(axis), axis, x.rank()))
                                : logits.apply(tensor::kSoftmaxOp, {}, {{kAxisAttr, axis}});
  return like_x(l, y.reshape({given.shape()}));
}

/// By Marsaglia and Tsang's method, which accepts more than 95% of its tries.
Term gamma_draws(Lowering& l, const Term& concentration) {
  constexpr int kTries = 8;
  const Term a = concentration.cast(DType::F64), d = select(a < 1, a + 1, a) - 1.0 / 3,
             tries = a.list({kTries, a.shape()});
  const Term normal = drawn(tries, counted_seed(l, 1), Distribution::Normal, DType::F64);
  const Term root = 1 + normal / sqrt(9 * d), v = root * root * root;
  const Term is_accepted = log(uniform_draws(l, tries, 2)) < normal * normal / 2 + d * (1 - v + log(v));
  Term chosen = 1;
  for (int i = 0; i < kTries; ++i) chosen = select(is_accepted.at(i), v.at(i), chosen);
  return d * chosen * select(a < 1, pow(1 - uniform_draws(l, a.shape()), 1 / a), 1);
}

Values standard_gamma(Lowering& l) { return like_x(l, gamma_draws(l, term(l, "X"))); }

Values dirichlet(Lowering& l) {
  const Term alpha = term(l, "Alpha"), parts = max(gamma_draws(l, alpha), DBL_MIN);
  return {alpha.like(parts / parts.reduce(Reduction::Sum, {-1})), next_counter(l)};
}

/// A distribution on 0, 1, 2 and so on.
struct Discrete {
  Term mean, variance;
  /// log P(k), and P(k + 1) / P(k).
  std::function<Term(const Term& k)> log_mass, ratio;
};

/// Walks up the distribution function from far below the mean. A very wide distribution is taken as normal.
Term count_draws(Lowering& l, const Discrete& counts) {
  constexpr double kReach = 8, kTail = 30, kWidest = 1000;
  const Term deviation = sqrt(counts.variance), is_narrow = deviation <= kWidest;
  const Term first = max(floor(counts.mean - kReach * deviation), 0), level = uniform_draws(l, first.shape());
  const Term steps = select(is_narrow, 2 * kReach * deviation + kTail, 0).cast(DType::I64).largest();
  const Terms walked = repeat(steps, {first, exp(counts.log_mass(first)), level}, [&](const Term&, const Terms& state) {
    const Term k = state[0], mass = state[1], rest = state[2] - mass, goes_on = (rest >= 0) & (mass > 0);
    return Terms{k + k.like(goes_on), select(goes_on, mass * counts.ratio(k), 0), rest};
  });
  const Term normal = drawn(first.shape(), counted_seed(l, 1), Distribution::Normal, DType::F64);
  return select(is_narrow, walked[0], floor(counts.mean + deviation * normal + 0.5));
}

/// count * log(p), which is 0 for a count of 0.
Term log_power(const Term& p, const Term& count) { return select(count == 0, 0, count * log(p)); }

Values poisson(Lowering& l) {
  const Term rate = term(l, "X").cast(DType::F64);
  return like_x(l,
                count_draws(l, {.mean = rate,
                                .variance = rate,
                                .log_mass = [&](const Term& k) { return log_power(rate, k) - rate - log_gamma(k + 1); },
                                .ratio = [&](const Term& k) { return rate / (k + 1); }}));
}

Values binomial(Lowering& l) {
  const Term n = term(l, "Count").cast(DType::F64), p = term(l, "Prob").cast(DType::F64);
  const auto log_mass = [&](const Term& k) {
    return log_gamma(n + 1) - log_gamma(k + 1) - log_gamma(n - k + 1) + log_power(p, k) + log_power(1 - p, n - k);
  };
  const Term counts =
      count_draws(l, {.mean = n * p, .variance = n * p * (1 - p), .log_mass = log_mass, .ratio = [&](const Term& k) {
                        return (n - k) * p / ((k + 1) * (1 - p));
                      }});
  return {min(counts, n).cast(DType::I64), next_counter(l)};
}

/// The flat index of each element of `x`. For a known rank it is a sum of per-axis offsets, which needs little memory.
Term flat_indices_u32(const Term& x) {
  if (!x.type().has_rank()) return flat_places(x).cast(DType::U32);
  Term indices = x.integer(0).cast(DType::U32);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Term offsets = (x.places(axis) * counts_around(x, axis).second).cast(DType::U32);
    indices = indices + offsets.unsqueeze(tensor::iota(1, x.rank() - axis));
  }
  return indices;
}

/// Uniform in [0, 1), from a hash of each element's index. It fuses with its consumer on any device.
Term hashed(const Term& x, const Term& seed) {
  constexpr double kWord = 0x1p32;
  const Term keys =
      (drawn(x.integers({2}), seed, Distribution::Uniform, DType::F64) * kWord).cast(DType::I64).cast(DType::U32);
  const auto folded = [](const Term& bits) {
    return bits.apply(tensor::kXorOp, {bits.apply(tensor::kDivOp, {1 << 16})});
  };
  const Term first = folded(flat_indices_u32(x) * 0x9E3779B1U + keys.at(0)) * 0x85EBCA6BU;
  const Term bits = folded(folded(first + keys.at(1)) * 0xC2B2AE35U) * 0x9E3779B1U;
  return bits.apply(tensor::kDivOp, {1 << 8}).cast(DType::I32).cast(DType::F32) * 0x1p-24;
}

}  // namespace

Term next_counter(Lowering& l) { return counter_of(l) + 1; }

Term uniform_draws(Lowering& l, const Term& shape, int64_t stream) {
  return drawn(shape, counted_seed(l, stream), Distribution::Uniform, DType::F64);
}

Row drawing(Row row, std::string_view type, Spelling spelling) {
  row.type = type;
  row.inputs.push_back(kCounter);
  row.outputs.push_back(kCounter);
  row.attrs.emplace_back("seed", 0);
  row.spelling = spelling;
  return row;
}

Term kept_at_random(Lowering& l, const Term& x, const Term& rate, int64_t stream) {
  const auto given = optional_term(l, "Seed");
  const bool is_fixed = l.has_attr("fix_seed") && l.flag("fix_seed") && l.integer("seed") != 0;
  const Term numbers = given ? drawn(x.shape(), given->reshape({}).cast(DType::I64), Distribution::Uniform, DType::F32)
                       : is_fixed ? drawn(x.shape(), seed_of(l), Distribution::Uniform, DType::F32)
                                  : hashed(x, counted_seed(l, stream));
  return numbers >= numbers.like(rate);
}

Rows random_rows() {
  const std::vector<std::string_view> sized = {"ShapeTensor", "ShapeTensorList"};
  const AttrDef shape = {"shape", Ints{}}, real = {"dtype", kF32}, low_attr = {"min", -1.0}, high_attr = {"max", 1.0},
                diagonal = {"diag_num", 0}, mean = {"mean", 0.0}, deviation = {"std", 1.0}, from = {"input_dim_idx", 0},
                to = {"output_dim_idx", 0};
  const AttrDef integer = {"dtype", kI64};
  Rows rows = {
      {"uniform_random",
       {"ShapeTensor", "ShapeTensorList", "min", "max"},
       {"Out"},
       {shape, real, low_attr, high_attr, diagonal},
       uniform,
       {"uniform(@shape/ShapeTensor/ShapeTensorList[], @min, @max) {place, -diag_num}", "{shape:i64}"}},
      {"uniform_random_batch_size_like",
       {"Input"},
       {"Out"},
       {shape, real, low_attr, high_attr, diagonal, from, to},
       uniform,
       read_only()},
      {"gaussian_random",
       sized,
       {"Out"},
       {shape, real, mean, deviation},
       gaussian,
       {"gaussian(@shape/ShapeTensor/ShapeTensorList[]) {place}", "{shape:i64}"}},
      {"gaussian_random_batch_size_like",
       {"Input"},
       {"Out"},
       {shape, real, mean, deviation, from, to},
       gaussian,
       {"-", "-"}},
      {"truncated_gaussian_random",
       {},
       {"Out"},
       {shape, real, mean, deviation, {"a", -2.0}, {"b", 2.0}, {"absolute_bounds", false}},
       truncated_gaussian,
       read_only("{absolute_bounds==true}")},
      {"randint",
       sized,
       {"Out"},
       {shape, integer, {"low", 0}, {"high", 0}},
       randint,
       read_only("(@shape/ShapeTensor/ShapeTensorList[])")},
      {"random", {"X"}, {"Out"}, {{"from", Kind::Int}, {"to", Kind::Int}}, whole_numbers, read_only()},
      {"randperm", {}, {"Out"}, {{"n", Kind::Int}, integer}, randperm, read_only()},
      {"bernoulli", {"X"}, {"Out"}, {}, bernoulli, read_only()},
      {"binomial", {"Count", "Prob"}, {"Out"}, {}, binomial, read_only()},
      {"dirichlet", {"Alpha"}, {"Out"}, {}, dirichlet, read_only()},
      {"exponential", {"X"}, {"Out"}, {{"lambda", 1.0}}, exponential, read_only("exponential_ {lam=lambda}")},
      {"gumbel_softmax",
       {"X"},
       {"Out"},
       {{"temperature", 1.0}, {"hard", false}, {"axis", -1}},
       gumbel_softmax,
       read_only()},
      {"multinomial",
       {"X", "num_samples"},
       {"Out"},
       {{"num_samples", 1}, {"replacement", false}},
       multinomial,
       read_only("(X, @num_samples)")},
      {"poisson", {"X"}, {"Out"}, {}, poisson, read_only()},
      {"standard_gamma", {"X"}, {"Out"}, {}, standard_gamma, read_only()},
  };
  for (Row& row : rows) row = drawing(row, row.type, row.spelling);
  return rows;
}

}  // namespace pirogue::paddle
