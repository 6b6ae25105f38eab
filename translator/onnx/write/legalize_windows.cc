// ONNX's windows are channels-first, with static pads. A pooling's pads must be smaller than its window.

#include <algorithm>
#include <cmath>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/plain_forms.h"
#include "dialects/tensor/window.h"
#include "translator/onnx/write/rules.h"

namespace pirogue::onnx {
namespace {

using tensor::Term;
using tensor::Terms;

/// The window of an op whose channels are first, with its sizes as terms.
class Window {
 public:
  explicit Window(const Legalizing& c) : count(std::ssize(c.attr(kStridesAttr))), x(c[0].with_rank(count + 2)), c_(c) {}

  Ints per_axis(AttrKey<Ints> name, int64_t least) const {
    return tensor::per_axis(c_.op, name, std::string_view(name) == kPadsAttr ? 2 * count : count, least);
  }
  bool is_same() const { return c_.attr(kSamePaddingAttr); }
  int64_t stride(int64_t axis) const { return c_.attr(kStridesAttr)[axis]; }
  Term reach(int64_t axis) const {
    if (c_.op.has_attr(kKernelAttr)) return x.integer(per_axis(kKernelAttr, 1)[axis]);
    return (c_[1].size(axis + 2) - 1) * per_axis(kDilationsAttr, 1)[axis] + 1;
  }
  std::pair<Term, Term> pads(int64_t axis) const {
    if (!is_same()) {
      return {x.integer(per_axis(kPadsAttr, 0)[2 * axis]), x.integer(per_axis(kPadsAttr, 0)[2 * axis + 1])};
    }
    const Term size = x.size(axis + 2), total = max((size - 1) / stride(axis) * stride(axis) + reach(axis) - size, 0);
    return {total / 2, total - total / 2};
  }

  /// The op on other operands, with some attributes changed.
  Term applied(const Terms& operands, const Attributes& changes) const {
    Attributes attributes = c_.op.attrs();
    attributes.insert(attributes.end(), changes.begin(), changes.end());
    return Term::build(c_.op.name(), operands, attributes);
  }
  Term unpadded(const Terms& operands, Attributes changes = {}) const {
    changes.insert(changes.end(), {{kPadsAttr, Ints{}}, {kSamePaddingAttr, false}});
    return applied(operands, changes);
  }

  int64_t count;
  Term x;

 private:
  const Legalizing& c_;
};

Term padded(const Term& x, int64_t axis, const Term& before, const Term& after, double filler) {
  const auto border = [&](const Term& size) {
    Terms sizes = x.sizes();
    sizes[axis] = size;
    return x.filled(sizes, filler);
  };
  return tensor::concat({border(before), x, border(after)}, axis);
}

template <Terms (*legalization)(const Legalizing&, const Window&)>
Terms channels_first(const Legalizing& c) {
  const Window window(c);
  if (c.attr(kLayoutAttr) == tensor::kChannelsFirst) return legalization(c, window);
  Terms operands = tensor::terms_of(c.b, c.op.operands());
  operands[0] = window.x.move_axis(-1, 1);
  return {window.applied(operands, {{kLayoutAttr, tensor::kChannelsFirst}}).move_axis(1, -1)};
}

// Runtimes do not support automatic padding with dilation.
Terms convolution(const Legalizing& c, const Window& window) {
  if (!window.is_same() || std::ranges::max(window.per_axis(kDilationsAttr, 1)) == 1) return {};
  Term x = window.x;
  for (int64_t axis = 0; axis < window.count; ++axis) {
    x = padded(x, axis + 2, window.pads(axis).first, window.pads(axis).second, 0);
  }
  return {window.unpadded({x, c[1]})};
}

Terms transposed_convolution(const Legalizing& c, const Window& window) {
  const Ints extra = window.per_axis(kOutputPaddingAttr, 0);
  const bool has_sizes = c.op.operands().size() > 2;
  if (!has_sizes && !window.is_same() && std::ranges::equal(extra, c.attr(kStridesAttr), std::less())) return {};
  Term y = window.unpadded({window.x, c[1]}, {{kOutputPaddingAttr, Ints{}}});
  for (int64_t axis = 0; axis < window.count; ++axis) {
    const auto [before, after] = window.pads(axis);
    const Term size = has_sizes ? y.list({c[2]}).at(axis) : y.size(axis + 2) - before - after + extra[axis];
    y = padded(y, axis + 2, y.integer(0), y.integer(window.stride(axis) + extra[axis]), 0)
            .slice(axis + 2, before, before + size);
  }
  return {y};
}

/// Pads explicitly, so that the padding may have any length.
Term pool_of_padded(const Legalizing& c, const Window& window) {
  const bool is_max = c.attr(kKindAttr) == Reduction::Max, counts_pads = c.attr(kCountPadsAttr);
  Term x = is_float(window.x.dtype()) ? window.x : window.x.as_real(),
       counted = x.filled(Terms(window.count + 2, x.integer(1)), 1);
  for (int64_t axis = 0; axis < window.count; ++axis) {
    const auto [before, stated] = window.pads(axis);
    const Term after = max(stated + (c.attr(kRoundUpAttr) ? window.stride(axis) - 1 : 0),
                           window.reach(axis) - before - x.size(axis + 2));
    const Term size = x.size(axis + 2), indices = x.iota(before + size + after) - before;
    const Term is_counted = counts_pads ? indices < size + before : (indices >= 0) & (indices < size);
    Ints along(window.count - axis, 1);
    along[0] = -1;
    counted = counted * x.like(is_counted).reshape({x.integers(along)});
    x = padded(x, axis + 2, before, after, is_max ? std::numeric_limits<float>::lowest() : 0);
  }
  const auto pooled = [&](const Term& each) { return window.unpadded({each}, {{kRoundUpAttr, false}}); };
  return is_max ? window.x.like(pooled(x)) : pooled(x) / pooled(counted);
}

// Rounding up is the same as padding by stride - 1.
Terms pool(const Legalizing& c, const Window& window) {
  const bool rounds_up = c.attr(kRoundUpAttr),
             counts_pads = c.attr(kKindAttr) == Reduction::Mean && c.attr(kCountPadsAttr);
  if (window.is_same()) return rounds_up || counts_pads ? Terms{pool_of_padded(c, window)} : Terms{};
  Ints pads = window.per_axis(kPadsAttr, 0);
  for (int64_t axis = 0; axis < window.count; ++axis) {
    const int64_t before = pads[2 * axis], after = pads[2 * axis + 1] += rounds_up ? window.stride(axis) - 1 : 0;
    if (std::max(before, after) >= window.per_axis(kKernelAttr, 1)[axis] || (counts_pads && after != before)) {
      return {pool_of_padded(c, window)};
    }
  }
  return rounds_up ? Terms{window.applied({window.x}, {{kPadsAttr, pads}, {kRoundUpAttr, false}})} : Terms{};
}

}  // namespace

Legalizations window_legalizations() {
  return {
      {tensor::kConvOp, channels_first<convolution>},
      {tensor::kConvTransposeOp, channels_first<transposed_convolution>},
      {tensor::kPoolOp, channels_first<pool>},
      {tensor::kAdaptivePoolOp, [](const Legalizing& c) { return Terms{tensor::pooled_by_gathering(c.op, c[0])}; }}};
}

}  // namespace pirogue::onnx
