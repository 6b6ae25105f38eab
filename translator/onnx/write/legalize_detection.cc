#include <limits>

#include "dialects/tensor/ops.h"
#include "translator/onnx/write/rules.h"

namespace pirogue::onnx {
namespace {

using tensor::concat;
using tensor::Term;
using tensor::Terms;

/// `state` after `step(i, state)` for each i below `count`. Its shapes may change.
Terms for_each(const Term& count, Terms state, const std::function<Terms(const Term&, const Terms&)>& step) {
  state.push_back(count.integer(0));
  const auto trip = [&](const Terms& before) {
    Terms after = step(before.back(), before);
    after.push_back(before.back() + 1);
    return after;
  };
  return tensor::while_loop([&](const Terms& now) { return now.back() < count; }, trip, state);
}

/// Which pixels of an axis each bin of one box touches.
Term touched(const Term& start, const Term& extent, int64_t bins, const Term& size) {
  const Term step = extent / bins, bin = start.like(size.iota(bins)).unsqueeze({1}), pixels = size.iota(size);
  return (pixels >= size.like(start + floor(bin * step))) &
         (pixels < size.like(start + ((bin + 1) * step).apply(tensor::kCeilOp)));
}

Terms box_pool(const Legalizing& c) {
  if (c.attr(kKindAttr) == Reduction::Mean) return {};
  const Ints& bins = c.attr(kBinsAttr);
  const Term x = c[0].with_rank(4), count = c[1].size(0), lowest = x.like(std::numeric_limits<float>::lowest());
  return {for_each(count, {x.filled({0, bins[0], bins[1], x.size(3)}, 0)}, [&](const Term& i, const Terms& state) {
    const Term box = c[1].with_rank(2).widened().take(i);
    const Term rows = touched(box.at(1), box.at(3), bins[0], x.size(1)),
               columns = touched(box.at(0), box.at(2), bins[1], x.size(2));
    const Term lines =
        select(rows.unsqueeze({2, 3}), x.take(c[2].with_rank(1).take(i)), lowest).reduce(Reduction::Max, {1});
    const Term pooled = select(columns.unsqueeze({2}), lines, lowest).reduce(Reduction::Max, {2}).squeeze({2});
    const Term has_any = rows.reduce(Reduction::Max, {1}).unsqueeze({2}) & columns.reduce(Reduction::Max, {1});
    return Terms{concat({state[0], select(has_any, pooled, 0).unsqueeze({0})})};
  })[0]};
}

}  // namespace

Legalizations detection_legalizations() { return {{tensor::kBoxPoolOp, box_pool}}; }

}  // namespace pirogue::onnx
