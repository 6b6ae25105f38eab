#include "dialects/tensor/margins.h"

#include "dialects/tensor/ops.h"
#include "dialects/tensor/wrapping.h"

namespace pirogue::tensor {
namespace {

bool may_be_negative(const Value* width) {
  const auto elements = unwrapped_elements(width->facts());
  return !elements || !elements->front().is_nonnegative();
}

}  // namespace

Attributes every_step(const Ints& axes) { return {{kAxesAttr, axes}, {kStepsAttr, Ints(axes.size(), 1)}}; }

bool is_known_zero(const Value* width) { return width->facts().elements == Dims{0}; }

Term pad_with(Term x, const Term& before, const Term& after, Value* filler) {
  const int64_t rank = x.rank();
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    const auto margin = [&](Term width) {
      return x.with(filler).broadcast({x.shape(0, axis), max(width, 0), x.shape(axis + 1, rank)});
    };
    const Term first = before.at(axis), last = after.at(axis);
    Terms parts = {x};
    if (!is_known_zero(first)) parts.insert(parts.begin(), margin(first));
    if (!is_known_zero(last)) parts.push_back(margin(last));
    x = concat(parts, axis);
  }
  Ints axes;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (may_be_negative(before.at(axis)) || may_be_negative(after.at(axis))) axes.push_back(axis);
  }
  if (axes.empty()) return x;
  const Term cut = x.integers(axes);
  return x.apply(kSliceOp, {max(0 - before, 0).gather(cut), (x.shape() + min(after, 0)).gather(cut)}, every_step(axes));
}

}  // namespace pirogue::tensor
