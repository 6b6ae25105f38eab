#include <algorithm>
#include <random>

#include "dialects/tensor/ops.h"
#include "kernels/reference/kernels.h"

namespace pirogue::reference {
namespace {

template <class Distribution>
Run draw(int64_t count) {
  return [count](const Call& call) {
    std::mt19937_64 engine(*static_cast<const uint64_t*>(call.inputs[1]));
    Distribution distribution;
    std::generate_n(static_cast<Distribution::result_type*>(call.outputs[0]), count,
                    [&] { return distribution(engine); });
  };
}

template <class Real>
Run draw_in(const Operation& op, int64_t count) {
  return op.attr(kDistributionAttr) == Distribution::Normal ? draw<std::normal_distribution<Real>>(count)
                                                            : draw<std::uniform_real_distribution<Real>>(count);
}

Run random(const Operation& op, const Signature& s) {
  const int64_t count = element_count(s.output_shape());
  return s.output_dtype() == DType::F64 ? draw_in<double>(op, count) : draw_in<float>(op, count);
}

}  // namespace

Kernels random_kernels() { return {real<random>(tensor::kRandomOp)}; }

}  // namespace pirogue::reference
