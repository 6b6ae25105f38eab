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

}  // namespace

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
}

}  // namespace pirogue::tensor
