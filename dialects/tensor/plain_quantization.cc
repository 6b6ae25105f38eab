#include "dialects/tensor/plain_quantization.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "dialects/tensor/quantization.h"

namespace pirogue::tensor {

std::optional<Granularity> granularity_of(const Operation& op) {
  const Type& x = op.operand(0)->type();
  Shape shape;
  for (const Value* parameter : {op.operand(1), op.operand(2)}) {
    auto own = parameter->type().static_shape();
    if (!own || std::ssize(*own) > (x.has_rank() ? x.rank() : 0)) return std::nullopt;
    if (element_count(*own) == 1) continue;
    own->insert(own->begin(), x.rank() - own->size(), 1);
    if (!shape.empty() && shape != *own) return std::nullopt;
    shape = *own;
  }
  if (shape.empty()) return Granularity();
  Ints varying, shared;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) != 1) {
      (shape[axis] == 1 ? shared : varying).push_back(axis);
    } else if (shape[axis] != 1) {
      return std::nullopt;
    }
  }
  if (varying.size() == 1) {
    return Granularity{.kind = Granularity::kPerAxis, .axis = varying[0], .shape = {shape[varying[0]]}};
  }
  if (shared.size() != 1 || !x.dim(shared[0]).is_constant() || x.dim(shared[0]) == 0) return std::nullopt;
  return Granularity{.kind = Granularity::kPerBlock, .axis = shared[0], .shape = shape};
}

const Weight* step_size(const Operation& quantize) {
  const Weight* factors = quantize.operand(1)->constant();
  if (!quantize.attr(kMultipliesAttr)) return factors;
  const auto are_inverses = [](double a, double b) {
    return std::abs(a * b - 1) < 2 * std::numeric_limits<float>::epsilon();
  };
  for (const auto& [user, index] : quantize.result()->uses()) {
    const Weight* scales = user->is(kDequantizeOp) && index == 0 ? user->operand(1)->constant() : nullptr;
    if (factors && scales && Type::of(*scales) == Type::of(*factors) &&
        std::ranges::equal(factors->floats(), scales->floats(), are_inverses)) {
      return scales;
    }
  }
  return nullptr;
}

Term quantize_by_arithmetic(Builder& b, const Operation& quantize) {
  const Terms x = terms_of(b, quantize.operands());
  const auto [low, high] = level_range(quantize);
  const Term steps = (quantize.attr(kMultipliesAttr) ? x[0] * x[1] : x[0] / x[1]).widened();
  const Term levels = steps.apply(kRoundOp, {}, {{kHalfToEvenAttr, quantize.attr(kHalfToEvenAttr)}}) + steps.like(x[2]);
  return select(levels > low, min(levels, high), low).cast(quantize.attr(kToAttr));
}

Term dequantize_by_arithmetic(Builder& b, const Operation& dequantize) {
  const Terms x = terms_of(b, dequantize.operands());
  const Term scale = x[1].widened(), levels = scale.like(x[0]);
  const bool is_symmetric = constant_number(x[2]) == 0 && x[2].rank() == 0;
  return x[1].like((is_symmetric ? levels : levels - scale.like(x[2])) * scale);
}

}  // namespace pirogue::tensor
