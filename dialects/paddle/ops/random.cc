// Random ops. With a seed, an op gives Paddle's CPU result on every run. Without one, or with 0, it takes its seed from
// a counter in the model's state, so a run can be repeated and resumed.

#include "dialects/paddle/ops/random.h"

#include <cmath>
#include <numbers>

#include "dialects/tensor/gradient.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

constexpr int kF32 = 5, kI64 = 3;

Term drawn(const Term& shape, const Term& seed, Distribution kind, DType dtype) {
  return shape.apply(tensor::kRandomOp, {seed}, {{kDistributionAttr, kind}, {kDtypeAttr, dtype}});
}

/// Negative, so that it cannot collide with the small seeds that people choose.
Term counted_seed(Lowering& l, int64_t stream) {
  const Term counter = term(l, kCounter).reshape({});
  return -1 - counter - counter.integer(stream << 56);
}

Term seed_of(Lowering& l) {
  return l.integer("seed") != 0 ? term(l, kCounter).integer(l.integer("seed")) : counted_seed(l, 0);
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
  return finished(l, unit * (unit.like(l.real("max")) - l.real("min")) + l.real("min"));
}

Values gaussian(Lowering& l) { return finished(l, draw(l, Distribution::Normal) * l.real("std") + l.real("mean")); }

// Truncated at two standard deviations. Newton's method inverts erf, which is well-conditioned there.
Values truncated_gaussian(Lowering& l) {
  constexpr int kSteps = 8;
  const Term wanted = (2 * draw(l, Distribution::Uniform) - 1) * std::erf(std::numbers::sqrt2);
  Term x = wanted;
  for (int i = 0; i < kSteps; ++i) {
    x = x - (x.apply(tensor::kErfOp) - wanted) * exp(x * x) * (0.5 / std::numbers::inv_sqrtpi);
  }
  return finished(l, x * (std::numbers::sqrt2 * l.real("std")) + l.real("mean"));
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

Row drawing(Row row, std::string_view type) {
  row.type = type;
  row.inputs.push_back(kCounter);
  row.outputs.push_back(kCounter);
  row.attrs.emplace_back("seed", 0);
  row.spelling = {"-", "-"};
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
  Rows rows = {
      {"uniform_random", sized, {"Out"}, {shape, real, low_attr, high_attr, diagonal}, uniform},
      {"uniform_random_batch_size_like",
       {"Input"},
       {"Out"},
       {shape, real, low_attr, high_attr, diagonal, from, to},
       uniform},
      {"gaussian_random", sized, {"Out"}, {shape, real, mean, deviation}, gaussian},
      {"gaussian_random_batch_size_like", {"Input"}, {"Out"}, {shape, real, mean, deviation, from, to}, gaussian},
      {"truncated_gaussian_random", {}, {"Out"}, {shape, real, mean, deviation}, truncated_gaussian},
      {"randint", sized, {"Out"}, {shape, {"dtype", kI64}, {"low", 0}, {"high", 0}}, randint},
      {"bernoulli", {"X"}, {"Out"}, {}, bernoulli},
  };
  for (Row& row : rows) row = drawing(row, row.type);
  return rows;
}

}  // namespace pirogue::paddle
