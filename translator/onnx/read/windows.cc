#include "translator/onnx/read/windows.h"

#include <algorithm>

#include "dialects/tensor/margins.h"
#include "dialects/tensor/ops.h"

namespace pirogue::onnx::reading {
namespace {

Ints kernel_shape(const Call& c) {
  if (c.integers("kernel_shape").empty()) c.refuse("kernel_shape");
  return per_axis(c, "kernel_shape", c.integers("kernel_shape").size(), 1);
}

Terms kernel_terms(const Call& c) {
  Terms sizes;
  for (const int64_t size : kernel_shape(c)) sizes.push_back(c.constant(Tensor::of_ints(DType::I64, {}, {size})));
  return sizes;
}

std::string_view padding_rule(const Call& c) {
  const bool is_blank = c.has("auto_pad") && c.attr("auto_pad", kText).texts[0].empty();
  return is_blank ? "NOTSET" : c.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

}  // namespace

Ints per_axis(const Call& c, std::string_view name, size_t count, int64_t least) {
  constexpr int64_t kLargest = 1 << 24;
  Ints values = c.integers(name).empty() ? Ints(count, least) : c.integers(name);
  const auto fits = [&](int64_t value) { return value >= least && value <= kLargest; };
  if (values.size() != count || !std::ranges::all_of(values, fits)) c.refuse(name);
  return values;
}

Terms kernel_of(const Call& c, const Term& filter) {
  const bool is_counted = !filter.type().has_rank() && c.has("kernel_shape");
  return filter.with_rank(is_counted ? std::ssize(kernel_shape(c)) + 2 : std::max<int64_t>(filter.rank(), 3)).sizes(2);
}

Window::Window(const Call& call, Terms kernel_sizes)
    : taps(std::move(kernel_sizes)),
      strides(per_axis(call, kStridesAttr, taps.size(), 1)),
      dilations(per_axis(call, kDilationsAttr, taps.size(), 1)),
      pads(per_axis(call, kPadsAttr, 2 * taps.size(), 0)),
      auto_pad(padding_rule(call)),
      rounds_up(call.flag("ceil_mode") && auto_pad == "NOTSET") {
  if (auto_pad != "NOTSET") std::ranges::fill(pads, 0);
}

Window::Window(const Call& call) : Window(call, kernel_terms(call)) { kernel = kernel_shape(call); }

std::pair<Term, Term> Window::margins(const Term& size, int64_t axis) const {
  if (!is_same()) return {size.integer(pads[axis]), size.integer(pads[count() + axis])};
  const Term total = max((size - 1) / strides[axis] * strides[axis] + reach(axis) - size, 0), half = total / 2;
  return auto_pad == "SAME_UPPER" ? std::pair(half, total - half) : std::pair(total - half, half);
}

Ints Window::paired_pads() const {
  Ints paired;
  for (int64_t axis = 0; axis < count(); ++axis) paired.insert(paired.end(), {pads[axis], pads[count() + axis]});
  return paired;
}

Terms Window::places(const Terms& sizes) const {
  Terms all;
  for (int64_t axis = 0; axis < count(); ++axis) {
    const auto [before, after] = margins(sizes[axis], axis);
    all.push_back(sliding(axis).indices(sizes[axis], taps[axis], before, after));
  }
  return all;
}

Term convolved(const Call& c, const Term& x, const Term& filter, Terms integer_operands) {
  const bool is_integer_conv = !integer_operands.empty();
  const Window window(c, kernel_of(c, filter));
  Term image = x;
  if (window.auto_pad == "SAME_LOWER") {
    Terms before = {0, 0}, after = {0, 0};
    for (int64_t axis = 0; axis < window.count(); ++axis) {
      const auto [first, last] = window.margins(x.size(2 + axis), axis);
      before.push_back(first);
      after.push_back(last);
    }
    image = pad_with(x.with_rank(window.count() + 2), x.list(before), x.list(after),
                     x.like(is_integer_conv ? integer_operands[0] : 0));
  }
  integer_operands.insert(integer_operands.begin(), filter);
  return image.apply(is_integer_conv ? tensor::kIntegerConvOp : tensor::kConvOp, std::move(integer_operands),
                     {{kGroupsAttr, c.positive("group", 1)},
                      {kStridesAttr, window.strides},
                      {kDilationsAttr, window.dilations},
                      {kPadsAttr, window.paired_pads()},
                      {kSamePaddingAttr, window.auto_pad == "SAME_UPPER"}});
}

Term along_channels(const Term& list, const Term& image) { return list.unsqueeze(tensor::iota(1, image.rank() - 1)); }

}  // namespace pirogue::onnx::reading
