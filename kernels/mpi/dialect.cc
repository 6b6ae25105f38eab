#include "kernels/mpi/dialect.h"

#include <numeric>

#include "kernels/mpi/average_gradients.h"
#include "kernels/mpi/bucket_gradients.h"
#include "kernels/mpi/ops.h"
#include "pir/builder.h"
#include "pir/inference.h"

namespace pirogue::mpi {
namespace {

const Type& gradient_at(const Inference& c, size_t index) {
  if (c.op().parent() && !c.op().parent()->has(Trait::Sealed)) fail("may not stand in a region");
  const Type& type = c.tensor(index);
  if (!is_float(type.dtype())) fail("expected floats, found {}", type);
  return type;
}

void infer_rank(Inference& c) { c.add_result(Type::tensor(DType::I64, {})); }

void infer_mean(Inference& c) { c.add_result(gradient_at(c, 0)); }

Values mean_gradient(Builder& b, const Operation&, const Values& gradients) { return {b(kMeanOp, gradients)}; }

void infer_start(Inference& c) {
  for (size_t i = 0; i < c.operand_count(); ++i) {
    if (gradient_at(c, i).dtype() != c.tensor(0).dtype()) fail("{} and {} differ in dtype", c.tensor(0), c.tensor(i));
  }
  c.add_result(Type::tensor(DType::Bool, {}));
}

void infer_wait(Inference& c) {
  const DType dtype = c.attr(kDtypeAttr);
  for (size_t i = 1; i < c.operand_count(); ++i) {
    const auto sizes = c.sizes(i);
    c.add_result(sizes ? Type::tensor(dtype, *sizes) : Type::unranked(dtype));
  }
}

}  // namespace

Dialect dialect() {
  std::vector<size_t> shapes(kMaxInBucket);
  std::iota(shapes.begin(), shapes.end(), 1);
  return {
      .name = "ranks",
      .ops = {{.name = kRankOp, .traits = Trait::Effect, .infer = infer_rank},
              {.name = kMeanOp, .operands = 1, .traits = Trait::Effect, .infer = infer_mean, .gradient = mean_gradient},
              // Copies the gradients and starts their all-reduce. The result is only a token for the wait.
              {.name = kStartOp, .operands = {1, kMaxInBucket}, .traits = Trait::Effect, .infer = infer_start},
              // Takes that token and each gradient's shape, and returns the means.
              {.name = kWaitOp,
               .operands = {2, kMaxInBucket + 1},
               .size_operands = shapes,
               .attrs = {kDtypeAttr},
               .traits = Trait::Effect,
               .infer = infer_wait}},
      .passes = {{.name = "average-gradients",
                  .summary = "Average the parameters' gradients over the ranks, and set their random draws apart",
                  .run = average_gradients,
                  .after = "refine-types"},
                 {.name = "bucket-gradients",
                  .summary = "Exchange the gradients in buckets, while the backward work goes on",
                  .run = bucket_gradients,
                  .after = "sink-updates"}}};
}

}  // namespace pirogue::mpi
