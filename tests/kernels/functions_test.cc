// The functions that generated code holds inline.

#include <gmock/gmock.h>

#include <bit>
#include <cfloat>
#include <cmath>

#include "tests/support/consumers.h"
#include "tests/support/op_case.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

struct Function {
  std::string name;
  double (*exact)(double);
  /// As docs/expressions.md states it.
  double most_ulps;
};

/// In units of the last place of the exact value's nearest f32. A wrong NaN, infinity or sign is an infinite error.
double error_of(float found, double exact) {
  if (std::isnan(exact) || std::isnan(found)) return std::isnan(exact) && std::isnan(found) ? 0 : INFINITY;
  if (std::signbit(found) != std::signbit(exact)) return INFINITY;
  if (found == static_cast<float>(exact) && (std::isinf(found) || exact == 0)) return 0;
  return std::ldexp(std::abs(found - exact), FLT_MANT_DIG - 1 - std::max(std::ilogb(exact), FLT_MIN_EXP - 1));
}

class Functions : public testing::TestWithParam<Function> {
 protected:
  static std::string kernel() { return mapping_kernel(GetParam().name, DType::F32, DType::F32, 16); }

  static double worst_error(const float* arguments, const float* results, size_t count) {
    const auto exact = GetParam().exact;
    double worst = 0;
    for (size_t i = 0; i < count; ++i) worst = std::max(worst, error_of(results[i], exact(arguments[i])));
    return worst;
  }

  static void expect_within_bound(const std::vector<float>& arguments) {
    const Tensor x = Tensor::copy_of(DType::F32, {std::ssize(arguments)}, arguments.data());
    for (const auto& [consumer, buffers] : Consumers({kernel()}).run(0, {x, x}, {{x.size()}})) {
      const auto* results = reinterpret_cast<const float*>(buffers[1].data());
      EXPECT_LE(worst_error(arguments.data(), results, arguments.size()), GetParam().most_ulps) << consumer;
    }
  }
};

TEST_P(Functions, HoldTheirBoundOnSpecialValuesAndAtEveryMagnitude) {
  std::vector<float> arguments;
  for (const float x :
       {0.F, FLT_TRUE_MIN, 1e-41F, FLT_MIN, 0.5F, 1.F, 87.4F, 88.7F, 88.8F, 103.9F, 104.1F, FLT_MAX, INFINITY, NAN}) {
    arguments.insert(arguments.end(), {x, -x});
  }
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 20011) {
    arguments.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  expect_within_bound(arguments);
}

// This measures the bounds, and takes minutes.
TEST_P(Functions, DISABLED_HoldTheirBoundOnEveryFloat) {
  Program loops = parse_text(kernel());
  const LoopFunction function = engine_with(kCpuBackends).registry().loop_compiler("llvm")(loops);
  constexpr int64_t kCount = 1 << 14;
  std::vector<float> x(kCount), y(kCount);
  double worst = 0;
  for (int64_t first = 0; first <= UINT32_MAX; first += kCount) {
    auto bits = static_cast<uint32_t>(first);
    for (float *at = x.data(), *end = at + kCount; at != end; ++at) *at = std::bit_cast<float>(bits++);
    function(std::array<void*, 2>{x.data(), y.data()}.data(), &kCount);
    worst = std::max(worst, worst_error(x.data(), y.data(), kCount));
  }
  fmt::print("{} is off by at most {:.3f} ulp\n", GetParam().name, worst);
  EXPECT_LE(worst, GetParam().most_ulps);
}

INSTANTIATE_TEST_SUITE_P(Kernels, Functions,
                         testing::Values(Function{"exp", std::exp, 1.5}, Function{"log", std::log, 3},
                                         Function{"tanh", std::tanh, 3}, Function{"erf", std::erf, 5},
                                         Function{"sin", std::sin, 3}, Function{"cos", std::cos, 3}),
                         ByName());

}  // namespace
}  // namespace pirogue::test
