// Shapes, views, and the ops that move elements.

#include <algorithm>

#include "dialects/tensor/ops.h"
#include "translator/onnx/write/rules.h"

namespace pirogue::onnx {
namespace {

constexpr int64_t kLiteralZeroOpset = 14, kSplitCountOpset = 18;

Wire size_of_axis(const Wire& x, int64_t axis) { return x.shape().apply("Gather", {x.writer->integers({axis})}); }
Wire rank_of(const Wire& x) { return x.shape().shape().reshape({}); }
Wire iota(const Wire& count) { return count.number(0).apply("Range", {count, count.number(1)}); }

Wire expanded(const Wire& x, const Wire& sizes) {
  return x.cast(x.dtype == DType::BF16 ? DType::F32 : x.dtype).apply("Expand", {sizes}).cast(x.dtype);
}

/// A reshape in which 0 is a literal size.
Wire reshaped(const Wire& x, const Wire& sizes) {
  if (x.writer->opset() >= kLiteralZeroOpset) return x.apply("Reshape", {sizes}, {{"allowzero", 1}});
  const Wire is_empty = sizes.apply("Abs").apply("ReduceProd", {}, {{"keepdims", 0}}) == sizes.number(0);
  return x.writer->branch(
      is_empty, [&] { return Wires{x.number(0).apply("Expand", {sizes})}; },
      [&] { return Wires{x.apply("Reshape", {sizes})}; })[0];
}

/// The sizes of a view's result, if a constant list can state them.
std::optional<Ints> fixed_sizes(const Type& result) {
  if (!result.has_rank()) return std::nullopt;
  const Shape sizes = open_shape(result);
  return std::ranges::count(sizes, -1) <= 1 && std::ranges::count(sizes, 0) == 0 ? std::optional(sizes) : std::nullopt;
}

Wires reshape(const Writing& c) {
  const bool copies = c.attr(kZeroCopiesAttr), unless_empty = c.attr(kUnlessEmptyAttr);
  const auto known = tensor::known_elements(c.op.operand(1));
  const Wire sizes = c.sizes(1);
  if ((known && std::ranges::count(*known, 0) == 0) || (copies && !unless_empty)) {
    return {c[0].apply("Reshape", {sizes})};
  }
  if (!copies) return {reshaped(c[0], sizes)};
  const Wire own = joined({c[0].shape(), sizes}).apply("Slice", {c.w.integers({0}), sizes.shape()});
  const Wire has_elements = c.w.node("Size", {c[0]}, {}, {DType::I64})[0].apply("Sign");
  return {reshaped(c[0], where(sizes == sizes.number(0), own * has_elements, sizes))};
}

Wires flatten(const Writing& c) {
  if (const auto sizes = fixed_sizes(c.result())) return {c[0].reshape(*sizes)};
  const int64_t first = c.attr(kFirstAttr), last = c.attr(kLastAttr), end = last == -1 ? INT64_MAX : last + 1;
  const Wire shape = c[0].shape();
  return {reshaped(c[0], joined({shape.part(0, first), shape.part(first, end).apply("ReduceProd"), shape.part(end)}))};
}

Wires squeeze(const Writing& c) {
  Ints axes = c.attr(kAxesAttr);
  const bool only_ones = c.attr(kOnlyOnesAttr);
  if (axes.empty()) return {c[0].apply("Squeeze")};
  if (only_ones && c.result().has_rank() && c.type().has_rank()) {
    std::erase_if(axes, [&](int64_t axis) { return c.type().rank() == 0 || c.type().dim(axis) != 1; });
  } else if (only_ones) {
    const Wire shape = c[0].shape(), rank = rank_of(c[0]), indices = iota(rank);
    Wire stays = (shape == shape.number(1)).apply("Not"), is_other = rank.number(1).cast(DType::Bool);
    for (const int64_t axis : axes) {
      is_other = is_other.apply("And", {(indices == (axis < 0 ? rank + rank.number(static_cast<double>(axis))
                                                              : rank.number(static_cast<double>(axis))))
                                            .apply("Not")});
    }
    return {reshaped(c[0], shape.apply("Compress", {stays.apply("Or", {is_other})}, {{"axis", 0}}))};
  }
  for (int64_t& axis : axes) axis = c.type().has_rank() ? c.type().axis(axis) : axis;
  std::ranges::sort(axes);
  axes.erase(std::ranges::unique(axes).begin(), axes.end());
  return {axes.empty() ? c[0] : c[0].apply("Squeeze", {c.w.integers(axes)})};
}

Wires split(const Writing& c) {
  const int64_t count = c.attr(kCountAttr);
  Attributes attributes = {{"axis", c.attr(kAxisAttr)}};
  Wires inputs = {c[0]};
  if (const auto known = c.operands.size() > 1 ? tensor::known_elements(c.op.operand(1)) : std::nullopt;
      known && std::ranges::count(*known, -1) == 0) {
    inputs.push_back(c.sizes(1));
  } else if (c.operands.size() > 1) {
    const Wire sizes = c.sizes(1), rest = size_of_axis(c[0], c.attr(kAxisAttr)) - sizes.apply("ReduceSum");
    inputs.push_back(where(sizes < sizes.number(0), rest + sizes, sizes));
  } else if (c.w.opset() >= kSplitCountOpset) {
    attributes.push_back({"num_outputs", count});
  }
  return c.w.node("Split", inputs, attributes, std::vector(count, c[0].dtype));
}

// With a negative step, ONNX clamps a start before the first element, and some runtimes read a huge end as "no end".
Wires slice(const Writing& c) {
  const Ints& steps = c.attr(kStepsAttr);
  if (steps.empty()) return {c[0]};
  const Wire starts = c.sizes(1), axes = c.w.integers(c.attr(kAxesAttr));
  Wire ends = c.sizes(2);
  if (std::ranges::min(steps) < 0) {
    const Wire sizes = c[0].shape().apply("Gather", {axes}), zero = sizes.number(0);
    const Wire is_empty = (starts < zero - sizes).apply("And", {c.w.integers(steps) < zero});
    ends = where(is_empty, zero, where(sizes < ends, sizes, ends));
  }
  return {c[0].apply("Slice", {starts, ends, axes, c.w.integers(steps)})};
}

/// After legalisation, the operand has rank 3 and the scatter is on axis 1.
Wires scatter(const Writing& c) {
  const Reduction kind = c.attr(kKindAttr);
  Attributes attributes = {{"axis", 1}};
  if (kind != Reduction::Set) {
    attributes.push_back({"reduction", kind == Reduction::Sum    ? "add"
                                       : kind == Reduction::Prod ? "mul"
                                                                 : name_of(kind)});
  }
  const Wire shape = c[0].shape(), sizes = joined({shape.part(0, 1), c[1].shape(), shape.part(2)});
  const Wire indices = expanded(c[1].cast(DType::I64).apply("Unsqueeze", {c.w.integers({1})}), sizes),
             updates = expanded(c[2], sizes);
  if (kind == Reduction::Set) return {c[0].apply("ScatterElements", {indices, updates}, attributes)};
  const Wire wide = is_half(c[0].dtype) ? c[0].cast(DType::F32) : c[0].computable();
  return {wide.apply("ScatterElements", {indices, updates.cast(wide.dtype)}, attributes).cast(c[0].dtype)};
}

Wires nonzero(const Writing& c) {
  const Wire indices = c.w.node("NonZero", {c[0]}, {}, {DType::I64})[0].apply("Transpose");
  if (c.type().has_rank() && c.type().rank() > 0) return {indices};
  return {indices.apply("Slice", {c.w.integers({0}), c[0].shape().shape(), c.w.integers({1})})};
}

Wire computed(const Writing& c, const Dim& dim) {
  using Kind = Dim::Parts::Kind;
  if (dim.is_constant()) return c.w.integers({dim.value()});
  const auto [kind, operands] = dim.parts();
  for (size_t i = 0; kind == Kind::Leaf; ++i) {
    const Dims& sizes = c.type(i).dims();
    if (const auto found = std::ranges::find(sizes, dim); found != sizes.end()) {
      return size_of_axis(c[i], found - sizes.begin());
    }
  }
  Wire total = computed(c, operands[0]);
  for (size_t i = 1; i < operands.size(); ++i) {
    const Wire next = computed(c, operands[i]);
    total = kind == Kind::Broadcast ? where(total == total.number(1), next, total)
            : kind == Kind::Quotient
                ? (operands[0].is_nonnegative() ? total : total - total.apply("Mod", {next})) / next
                : total.apply(kind == Kind::Sum       ? "Add"
                              : kind == Kind::Product ? "Mul"
                              : kind == Kind::Min     ? "Min"
                                                      : "Max",
                              {next});
  }
  return total;
}

Wires sizes(const Writing& c) {
  Wires parts;
  for (const Dim& dim : c.attr(kValuesAttr)) parts.push_back(computed(c, dim));
  const Wire list = (parts.empty() ? c.w.integers({}) : joined(parts)).cast(c.result().dtype());
  return {c.attr(kScalarAttr) ? list.reshape({}) : list};
}

Wire as_indices(const Wire& x) { return x.dtype == DType::I32 ? x : x.cast(DType::I64); }

}  // namespace

Rules movement_rules() {
  using C = const Writing&;
  return {{tensor::kShapeOp, [](C c) { return Wires{c[0].shape()}; }},
          {tensor::kSizesOp, sizes},
          {tensor::kCheckOp, [](C c) { return Wires{c[0]}; }},
          {tensor::kIotaOp, [](C c) { return Wires{iota(c.sizes(0).reshape({}))}; }},
          {tensor::kReshapeOp, reshape},
          {tensor::kFlattenOp, flatten},
          {tensor::kSqueezeOp, squeeze},
          {tensor::kUnsqueezeOp, [](C c) { return Wires{c[0].apply("Unsqueeze", {c.w.integers(c.attr(kAxesAttr))})}; }},
          {tensor::kTransposeOp,
           [](C c) { return Wires{c.attr(kPermAttr).empty() ? c[0] : c[0].apply("Transpose", {}, c.op.attrs())}; }},
          {tensor::kBroadcastOp, [](C c) { return Wires{expanded(c[0], c.sizes(1))}; }},
          {tensor::kConcatOp, [](C c) { return c.w.node("Concat", c.operands, c.op.attrs(), {c[0].dtype}); }},
          {tensor::kSplitOp, split},
          {tensor::kSliceOp, slice},
          {tensor::kGatherOp,
           [](C c) { return Wires{c[0].apply("Gather", {as_indices(c[1])}, {{"axis", c.attr(kAxisAttr)}})}; }},
          {tensor::kScatterOp, scatter},
          {tensor::kNonzeroOp, nonzero}};
}

}  // namespace pirogue::onnx
