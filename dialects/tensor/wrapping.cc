#include "dialects/tensor/wrapping.h"

#include <algorithm>
#include <cmath>

#include "dialects/tensor/ops.h"

namespace pirogue::tensor {
namespace {

/// An upper bound on the magnitude of `dim`, if no symbol is above `size`.
double bound_of(const Dim& dim, double size) {
  using enum Dim::Parts::Kind;
  if (dim.is_constant()) return std::abs(static_cast<double>(dim.value()));
  const auto [kind, operands] = dim.parts();
  if (kind == Leaf) return size;
  if (kind == Quotient) {
    return bound_of(operands[0], size) / (operands[1].is_constant() ? bound_of(operands[1], size) : 1) + 1;
  }
  double total = kind == Product ? 1 : 0;
  for (const Dim& operand : operands) {
    const double bound = bound_of(operand, size);
    total = kind == Sum ? total + bound : kind == Product ? total * bound : std::max(total, bound);
  }
  return total;
}

}  // namespace

std::optional<Dims> unwrapped_elements(const Facts& facts) {
  // A polynomial that overflows 64 bits at run time is an error and never a wrong value, so typical sizes suffice
  // there.
  constexpr double kLongestAxis = 0x1p28, kTypicalAxis = 0x1p12;
  std::optional<Dims> elements = facts.elements;
  if (!elements) return elements;
  const auto may_wrap = [&](const Dim& element) {
    if (element.is_constant()) return false;
    return facts.type.dtype() == DType::I32 ? bound_of(element, kLongestAxis) >= 0x1p31
                                            : bound_of(element, kTypicalAxis) >= 0x1p63;
  };
  std::ranges::replace_if(*elements, may_wrap, Dim::unknown());
  return elements;
}

bool holds_plain_sizes(const Value* x) {
  // Exporters take a few steps from a shape to its use.
  constexpr int kMaxSteps = 8;
  for (int step = 0; step < kMaxSteps && x->producer(); ++step) {
    const Operation& op = *x->producer();
    if (op.is(kShapeOp)) return true;
    if (!op.has(Trait::View) && !op.is(kCastOp) && !op.is(kSliceOp) && !op.is(kGatherOp)) break;
    x = op.operand(0);
  }
  return false;
}

}  // namespace pirogue::tensor
