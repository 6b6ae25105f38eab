#include "dialects/tensor/random.h"

#include <cmath>

#include "dialects/tensor/definitions.h"
#include "dialects/tensor/ops.h"

namespace pirogue::tensor {
namespace {

void infer_random(Inference& c) {
  c.attr(kDistributionAttr);  // fails on an unknown spelling
  if (!compatible(c.tensor(1), Type::tensor(DType::I64, {}))) fail("the seed must be i64[], found {}", c.tensor(1));
  const DType dtype = c.attr(kDtypeAttr);
  if (!is_float(dtype)) fail("cannot give {}", dtype);
  const auto shape = c.sizes(0);
  c.add_result(shape ? Type::tensor(dtype, *shape) : Type::unranked(dtype));
}

void infer_counter_uniform(Inference& c) {
  if (same_dtype(c, 0, 2) != DType::I64) fail("takes i64, found {}", c.tensor(0));
  if (!is_float(c.attr(kDtypeAttr))) fail("cannot give {}", c.attr(kDtypeAttr));
  c.add_result(broadcast_operands(c, c.attr(kDtypeAttr)));
}

Value* counter_uniform_formula(Builder& b, const Operation& op, const Values& elements) {
  return counter_uniform({b, elements[0]}, {b, elements[1]}, op.attr(kDtypeAttr)).value();
}

}  // namespace

// SplitMix64 (Steele, Lea and Flood, 2014), with David Stafford's thirteenth mixer.
expr::Scalar counter_uniform(expr::Scalar seed, expr::Scalar index, DType dtype) {
  using expr::Scalar;
  seed = seed.bitcast(DType::U64);
  index = index.bitcast(DType::U64);
  // A plain number is a double, which holds only half of one of these.
  const auto word = [&](uint64_t bits) {
    return seed.constant(static_cast<double>(bits >> 32)) << 32 | static_cast<double>(bits & UINT32_MAX);
  };
  Scalar z = seed + (index + 1) * word(0x9E3779B97F4A7C15);
  z = (z ^ z >> 30) * word(0xBF58476D1CE4E5B9);
  z = (z ^ z >> 27) * word(0x94D049BB133111EB);
  z = z ^ z >> 31;
  // As many bits as the dtype holds, so that none rounds up to 1.
  const int bits = dtype == DType::F64 ? 53 : dtype == DType::F32 ? 24 : dtype == DType::F16 ? 11 : 8;
  const Scalar whole = (z >> (64 - bits)).cast(dtype == DType::F64 ? DType::I64 : DType::I32);
  return whole.cast(wide(dtype)) * std::ldexp(1.0, -bits);
}

void add_random_op(Dialect& dialect) {
  dialect.ops.push_back({.name = kRandomOp,
                         .operands = 2,
                         .size_operands = {0},
                         .attrs = {{kDistributionAttr, Distribution::Uniform}, {kDtypeAttr, DType::F32}},
                         .infer = infer_random,
                         .is_sensitive = always,
                         .operand_names = {"sizes", "seed"},
                         .summary = "Uniform in [0, 1), or standard normal. The same seed gives the same numbers, "
                                    "which are those of Paddle on a CPU: C++'s distributions over `mt19937_64`."});
  dialect.ops.push_back(
      {.name = kCounterUniformOp,
       .operands = 2,
       .attrs = {{kDtypeAttr, DType::F32}},
       .traits = Trait::Elementwise,
       .infer = infer_counter_uniform,
       .formula = counter_uniform_formula,
       .is_sensitive = always,
       .operand_names = {"seed", "index"},
       .summary = "Number `index` of the SplitMix64 generator with that seed, as a float in [0, 1)."});
}

}  // namespace pirogue::tensor
