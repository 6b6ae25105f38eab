#include <cfloat>
#include <cmath>
#include <mutex>

#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/conv/winograd.h"
#include "support/halves.h"
#include "support/magnitude.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

/// Whether all are whole numbers, or small multiples of one power of two.
bool is_fixed_point(std::span<const float> weights, float largest) {
  constexpr int kBits = 10;
  const double unit = std::min(std::ldexp(1.0, std::ilogb(largest) - kBits), 1.0);
  return std::ranges::all_of(weights, [=](float weight) { return std::fmod(weight, unit) == 0; });
}

/// Whether a quarter of one output channel's weights repeat, but for their signs, those of the input channel before.
bool is_repetitive(const float* filter, int64_t count, int64_t taps) {
  // A sample that comes to each tap in turn.
  int64_t step = 5, repeats = 0;
  while (std::gcd(step, taps) > 1) ++step;
  for (int64_t i = taps; i < count; i += step) repeats += std::abs(filter[i]) == std::abs(filter[i - taps]);
  return 4 * step * repeats >= count;
}

/// The largest input that cannot overflow a transform. Empty unless the filter looks learnt: a mask, a count or a
/// stencil gives exact results when it is summed directly.
std::optional<float> input_limit(const Tensor& filter) {
  // The second is a bound on what the three transforms multiply a product by.
  constexpr float kMaxWeight = 0x1p60, kGain = 0x1p16;
  const Tensor wide = in_f32(filter);
  const std::span<const float> weights(floats_of(wide), wide.size());
  const float largest = largest_magnitude(weights.data(), wide.size());
  if (largest == 0 || std::isnan(largest) || largest >= kMaxWeight || is_fixed_point(weights, largest)) {
    return std::nullopt;
  }
  const int64_t count = wide.size() / wide.shape()[0], taps = count / wide.shape()[1];
  for (int64_t first = 0; first < wide.size(); first += count) {
    if (is_repetitive(&weights[first], count, taps) && largest_magnitude(&weights[first], count) > 0) {
      return std::nullopt;
    }
  }
  return FLT_MAX / kGain / std::max(largest * static_cast<float>(count), 1.0F);
}

/// As a tensor of one element or none. It is a packed form, so that a compiled file has it without the filter.
Tensor stored_input_limit(const Weight& filter) {
  return filter.packed({.format = "winograd limit", .pack = [](const Tensor& elements) {
                          const auto limit = input_limit(elements);
                          return Tensor::of_floats(DType::F32, {limit ? 1 : 0}, limit ? Floats{*limit} : Floats{});
                        }});
}

class WinogradOrDirect {
 public:
  WinogradOrDirect(const Weight& filter, const Epilogue& epilogue)
      : filter_(filter.shape()), input_limit_(stored_input_limit(filter)), direct_(filter, epilogue) {}

  Launch prepare(const ConvShape& shape) {
    if (input_limit_.size() == 0 || !WinogradConv::is_profitable(filter_, shape)) return direct_.prepare(shape);
    const std::scoped_lock lock(mutex_);
    if (!winograd_) winograd_.emplace(direct_, filter_, *floats_of(input_limit_));
    return winograd_->prepare(shape);
  }

 private:
  Shape filter_;
  Tensor input_limit_;
  DirectConv direct_;
  std::mutex mutex_;
  /// Made for the first shape that needs it.
  std::optional<WinogradConv> winograd_;
};

Kernel compile(const Site& site) {
  const Operation& op = site.root();
  const auto conv = std::make_shared<WinogradOrDirect>(*op.operand(1)->constant(), Epilogue(site, op));
  return [conv, &op](const Signature& s) { return conv->prepare(conv_shape(op, s)); };
}

Microkernels microkernels(const Site& site) {
  const Epilogue epilogue(site, site.root());
  const Shape& filter = site.inputs[1]->constant()->shape();
  return WinogradConv::microkernels(filter, epilogue.dtype()) + gemm_microkernels(filter[0], epilogue) +
         gemm_microkernels(round_up(filter[0], float_lanes()), Epilogue::none());
}

}  // namespace

const Algorithm kWinogradOrDirectConv = {.compile = compile, .microkernels = microkernels, .packed_operands = {1}};

}  // namespace pirogue::jit
