#include "kernels/fused/sizes.h"

#include <algorithm>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/slice_range.h"
#include "dialects/tensor/tensor.h"

namespace pirogue::fused {
namespace {

int64_t slice_start(const Operation& slice, int64_t axis, const KnownFacts& facts) {
  const Type& type = facts.at(slice.operand(0)).type;
  const Ints axes = tensor::distinct_axes(type, slice.attr(kAxesAttr));
  const size_t i = std::ranges::find(axes, axis) - axes.begin();
  const auto bound = [&](size_t operand) { return facts.at(slice.operand(operand)).elements.value()[i]; };
  return tensor::slice_range(type.dim(axis), bound(1), bound(2), slice.attr(kStepsAttr)[i]).first.value();
}

}  // namespace

Ints evaluate_sizes(const std::vector<expr::LoopKernel::Size>& sizes, const KnownFacts& facts) {
  Ints values;
  for (const auto& [meaning, tensor, axis, is_slice_start] : sizes) {
    values.push_back(is_slice_start ? slice_start(*tensor->producer(), axis, facts)
                                    : facts.at(tensor).type.dim(axis).value());
  }
  return values;
}

Dim size_symbol(int64_t index) { return Dim::symbol(fmt::format("s{}", index)); }

int64_t evaluate_count(const Dim& count, const Ints& sizes) {
  return count.substitute([&](const std::string& symbol) { return sizes.at(std::stoul(symbol.substr(1))); }).value();
}

}  // namespace pirogue::fused
