#include "kernels/llvm/attention/softmax_microkernel.h"

#include <cmath>

#include "dialects/expr/transforms/legalize.h"
#include "kernels/llvm/jit/kernel_builder.h"

namespace pirogue::jit {
namespace {

/// A long row is summed in blocks of so many vectors, which limits rounding.
constexpr int64_t kVectorsPerBlock = 512;

/// gain * exp(x), with no subnormal on the way. Only a small result takes the gain in its exponent, which rounds.
void build_scaled_exp(Block& formula) {
  constexpr double kSmall = -60, kUnderflow = -104;
  Builder b(formula);
  const auto argument = [&] { return Scalar(b, formula.add_argument(Type::scalar(DType::F32))); };
  const Scalar x = argument(), gain = argument(), log_of_gain = argument(), is_small = x < kSmall;
  const Scalar power = exp(select(is_small, at_least(x, kUnderflow) + log_of_gain, x));
  b.create(expr::kYieldOp, {select(x < kUnderflow, 0, select(is_small, power, power * gain)).value()});
  expr::legalize(formula);
}

void build_softmax(KernelBuilder& b) {
  Value *row = b.buffer("row", DType::F32), *bias = b.buffer("bias", DType::F32),
        *factors = b.buffer("factors", DType::F32);
  const Scalar count = b.size(&SoftmaxSizes::count), whole = count & -b.lanes(),
               bias_step = b.size(&SoftmaxSizes::bias_step);
  const auto factor = [&](int64_t index) { return b.splat(b.load(factors, index)); };

  using Map = std::function<Scalar(Scalar x, Scalar at, const ActiveLanes&)>;
  // Maps the row in place, and gives the reduction of the new values in every lane.
  const auto map_reduce = [&](const Map& map, double identity, Scalar (*combine)(Scalar, Scalar)) {
    const auto step = [&](Scalar at, const ActiveLanes& active, const Scalars& total) {
      const Scalar x = map(b.load_vector(row, at, active), at, active);
      b.store_vector(row, at, x, active);
      return Scalars{combine(total[0], active ? select(*active, x, identity) : x)};
    };
    const Scalars start = {b.vector_of(identity)};
    const int64_t block = kVectorsPerBlock * b.lanes();
    const Scalars of_whole = b.fold(0, whole, block, start, [&](Scalar first, const Scalars& total) {
      const auto trip = [&](Scalar at, const Scalars& partial) { return step(at, {}, partial); };
      return Scalars{combine(total[0], b.fold(first, at_most(first + block, whole), b.lanes(), start, trip)[0])};
    });
    const Scalar total = b.branch(
        whole == count, [&] { return Scalars(of_whole); },
        [&] { return step(whole, b.mask(count - whole), of_whole); })[0];
    return b.all_reduce(total, combine);
  };

  Block scaled_exp(b.builder().context());
  build_scaled_exp(scaled_exp);
  const Scalar scale = factor(0), gain = factor(1), log_of_gain = factor(2), fill_limit = factor(3);
  // The maximum ignores a NaN, which then makes the sum NaN.
  const Scalar highest = map_reduce(
      [&](Scalar x, Scalar at, const ActiveLanes& active) {
        const Scalar added = b.load_vector(bias, at * bias_step, active);
        return select(added < fill_limit, added, x * scale + added);
      },
      -INFINITY, expr::at_least);
  const Scalar total = map_reduce(
      [&](Scalar x, Scalar, const ActiveLanes&) { return b.apply(scaled_exp, {x - highest, gain, log_of_gain}); }, 0,
      expr::operator+);
  const Scalar reciprocal = gain / total;
  const auto normalize = [&](Scalar at, const ActiveLanes& active) {
    b.store_vector(row, at, b.load_vector(row, at, active) * reciprocal, active);
  };
  b.loop(0, whole, b.lanes(), [&](Scalar at) { normalize(at, {}); });
  b.when(whole < count, [&] { normalize(whole, b.mask(count - whole)); });
}

}  // namespace

Microkernel softmax_microkernel() { return {.name = "softmax", .build = build_softmax}; }

}  // namespace pirogue::jit
