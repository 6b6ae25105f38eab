#include "kernels/llvm/conv/winograd_axis.h"

namespace pirogue::jit {
namespace {

WinogradAxis direct(int64_t kernel) { return {.groups = kernel}; }

/// The last group must have three real taps, so that each output's window holds one of its centre pixels.
WinogradAxis fastest(int64_t kernel) {
  const int64_t rest = kernel % kWinogradOutputs;
  if (kernel == 1 || rest == 2) return direct(kernel);
  if (rest == 1) {
    return {.outputs = kWinogradOutputs, .taps = kWinogradOutputs + 1, .groups = kernel / kWinogradOutputs};
  }
  return {.outputs = kWinogradOutputs,
          .taps = std::min(kernel, kWinogradOutputs),
          .groups = divide_up(kernel, kWinogradOutputs)};
}

}  // namespace

std::pair<WinogradAxis, WinogradAxis> winograd_axes(const Shape& filter) {
  const int64_t height = filter.size() > 3 ? filter[2] : 1, width = filter.back();
  const WinogradAxis y = fastest(height), x = fastest(width);
  if (height == 3 && width == 3) return {y, x};
  const auto cost = [](const WinogradAxis& axis) {
    return axis.points() * axis.groups * kWinogradOutputs / axis.outputs;
  };
  return cost(y) * width <= cost(x) * height ? std::pair(y, direct(width)) : std::pair(direct(height), x);
}

}  // namespace pirogue::jit
