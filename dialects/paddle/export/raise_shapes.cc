#include <algorithm>

#include "dialects/cf/cf.h"
#include "dialects/paddle/export/raising.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/transforms/fold_shapes.h"

namespace pirogue::paddle {
namespace {

Term plain_reshape(Raising& r, const Term& x, const Term& shape) {
  Raising::Slots operands = {{"X", x}};
  Attributes attributes;
  r.give(shape, "shape", "Shape", operands, attributes);
  return r.paddle("reshape2", operands, attributes);
}

Dims elements_of(const Term& list) { return list.facts().elements.value_or(Dims{Dim::unknown()}); }

/// Whether it matters that Paddle reads a 0 in `shape` as "copy this size". A dynamic size counts only if `x` has a
/// data-dependent shape, which is where empty tensors occur in practice.
bool may_hold_literal_zero(const Term& x, const Term& shape) {
  const Dims sizes = elements_of(shape), own = x.type().has_rank() ? x.type().dims() : Dims{};
  if (std::ranges::count(sizes, -1) > 0 || (x.type().has_rank() && provably_less(0, product(own)))) return false;
  const bool is_often_empty = std::ranges::any_of(own, [](const Dim& size) { return size == 0 || size.is_unknown(); });
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (i < own.size() && provably_equal(sizes[i], own[i])) continue;
    if (sizes[i] == 0 || (is_often_empty && !provably_less(0, sizes[i]))) return true;
  }
  return false;
}

// A 0 copies a size in Paddle 2. In Paddle 3 it does so only if the operand has elements.
Terms reshape(Raising& r) {
  const Term x = r.operand();
  Term shape = r.operand(1);
  const bool always_copies = r.attr(kZeroCopiesAttr) && !r.attr(kUnlessEmptyAttr);
  if (r.era() == Era::Paddle3 && always_copies && std::ranges::count(elements_of(shape), 0) > 0) {
    Terms sizes = singletons(shape);
    for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
      if (elements_of(shape)[axis] == 0) sizes[axis] = x.size(axis);
    }
    shape = x.list(sizes);
  }
  if (r.era() == Era::Paddle3 || always_copies || !may_hold_literal_zero(x, shape)) return {plain_reshape(r, x, shape)};
  const auto empty = [&](Builder& b) {
    return Values{b(tensor::kBroadcastOp, {tensor::scalar(b, x.dtype(), 0), max(Term(b, shape), 0)})};
  };
  const auto filled = [&](Builder& b) { return Values{b(tensor::kReshapeOp, {x, shape}, {{kZeroCopiesAttr, true}})}; };
  return tensor::terms_of(r, cf::build_if(r, r.paddle("size", {{"Input", x}}) == 0, empty, filled).results());
}

Terms flatten(Raising& r) {
  if (r.operand().type().has_rank() && r.operand().rank() == 0) return {r.operand().unsqueeze({0})};
  return {r.paddle("flatten_contiguous_range", r.operand(),
                   {{"start_axis", r.attr(kFirstAttr)}, {"stop_axis", r.attr(kLastAttr)}})};
}

// Paddle's squeeze skips axes that are not 1, so the rank would be unknown unless the sizes are static.
Terms squeeze(Raising& r) {
  const Term x = r.operand();
  const Ints& named = r.attr(kAxesAttr);
  const auto is_one = [&](int64_t axis) { return x.type().dim(axis) == 1; };
  if (r.attr(kOnlyOnesAttr) || !x.type().has_rank() || std::ranges::all_of(named, is_one)) {
    return {r.paddle("squeeze2", x, {{"axes", named}})};
  }
  const Ints axes = tensor::distinct_axes(x.type(), named);
  return {r.paddle(
      "slice", {{"Input", x}},
      {{"axes", axes}, {"starts", Ints(axes.size(), 0)}, {"ends", Ints(axes.size(), 1)}, {"decrease_axis", axes}})};
}

Terms unsqueeze(Raising& r) {
  Ints axes = r.attr(kAxesAttr);
  if (axes.size() > 1) axes = tensor::distinct_axes(r.op().result()->type(), axes);
  std::ranges::sort(axes);
  return {r.paddle("unsqueeze2", r.operand(), {{"axes", axes}})};
}

Term filled(Raising& r, const Term& value, const Term& shape) {
  Raising::Slots operands;
  Attributes attributes = {{"dtype", code_of_dtype(value.dtype())}};
  r.give(shape, "shape", "ShapeTensor", operands, attributes);
  const double number = tensor::constant_number(value).value();
  const bool needs_text = r.era() == Era::Paddle2 && round_to(DType::F32, number) != number && number == number;
  attributes.push_back({"value", needs_text ? round_to(DType::F32, number) : number});
  attributes.push_back({"str_value", needs_text ? fmt::format("{}", number) : ""});
  return r.paddle("fill_constant", operands, attributes);
}

/// Paddle reads a constant's number as a double.
bool is_exact_as_double(const Tensor& x) {
  return is_float(x.dtype()) ||
         std::ranges::all_of(x.ints(), [](int64_t number) { return number >= -(1LL << 53) && number <= 1LL << 53; });
}

// In Paddle's `expand`, -1 keeps a size, and 1 does not broadcast.
Terms broadcast(Raising& r) {
  const Term x = r.operand();
  Term shape = r.operand(1);
  if (const Weight* value = r.op().operand(0)->constant();
      value && x.rank() == 0 && is_exact_as_double(value->load())) {
    return {filled(r, x, shape)};
  }
  if (shape.type().dim(0) == 0) return {x};
  if (x.rank() > 0) {
    Terms sizes = singletons(shape);
    sizes.insert(sizes.begin(), std::max<int64_t>(x.rank() - std::ssize(sizes), 0), x.list({1}));
    for (int64_t axis = -x.rank(); axis < 0; ++axis) {
      Term& size = sizes.end()[axis];
      const Dim wanted = elements_of(size)[0];
      if (wanted == 1 || provably_equal(wanted, x.type().dim(axis))) {
        size = x.list({-1});
      } else if (!wanted.is_constant() && x.type().dim(axis) != 1) {
        size = size - 2 * size.like(size == 1);
      }
    }
    shape = concat(sizes);
  }
  Raising::Slots operands = {{"X", x}};
  Attributes attributes;
  r.give(shape, "shape", "Shape", operands, attributes);
  return {r.paddle("expand_v2", operands, attributes)};
}

Terms join(Raising& r) {
  Raising::Slots parts;
  for (Value* part : r.op().operands()) parts.emplace_back("X", part);
  return {r.paddle("concat", parts, r.op().attrs())};
}

Terms split(Raising& r) {
  Raising::Slots operands = {{"X", r.op().operand(0)}};
  Attributes attributes = {{"axis", r.attr(kAxisAttr)},
                           {"num", r.op().operands().size() == 1 ? r.attr(kCountAttr) : 0}};
  if (r.op().operands().size() > 1) r.give(r.operand(1), "sections", "SectionsTensorList", operands, attributes);
  return tensor::terms_of(r, r.all_of("split", operands, attributes));
}

Terms iota(Raising& r) {
  const Term count = r.operand().list({r.operand()});
  return {r.paddle("range", {{"Start", count.list({0})}, {"End", count}, {"Step", count.list({1})}})};
}

Terms constant(Raising& r) {
  const Tensor& value = r.attr(kValueAttr).load();
  const DType dtype = value.dtype();
  if (!is_exact_as_double(value)) return {};
  if (value.size() <= 1) {
    Value* number = value.size() == 1 ? tensor::constant(r, value.reshaped({})) : tensor::scalar(r, dtype, 0);
    return {filled(r, {r, number}, {r, tensor::sizes(r, value.shape())})};
  }
  if (dtype != DType::I32 && dtype != DType::I64 && dtype != DType::F32) return {};
  Attributes attributes = {{"shape", value.shape()}, {"dtype", code_of_dtype(dtype)}};
  if (r.era() == Era::Paddle3) {
    attributes.push_back({"values", value.reshaped({value.size()})});
  } else if (dtype == DType::F32) {
    attributes.push_back({"fp32_values", value.floats()});
  } else {
    attributes.push_back({dtype == DType::I32 ? "int32_values" : "int64_values", value.ints()});
  }
  return {r.paddle("assign_value", Raising::Slots{}, attributes)};
}

}  // namespace

RaisingRules shape_rules() {
  return {{tensor::kReshapeOp, reshape},
          {tensor::kFlattenOp, flatten},
          {tensor::kUnsqueezeOp, unsqueeze},
          {tensor::kBroadcastOp, broadcast},
          {tensor::kConcatOp, join},
          {tensor::kSplitOp, split},
          {tensor::kIotaOp, iota},
          {tensor::kConstantOp, constant},
          {tensor::kSqueezeOp, squeeze},
          {tensor::kTransposeOp,
           [](Raising& r) { return Terms{r.paddle("transpose2", r.operand(), {{"axis", r.attr(kPermAttr)}})}; }},
          {tensor::kSizesOp, [](Raising& r) { return Terms{Term(r, tensor::unfolded_sizes(r, r.op()))}; }},
          {tensor::kShapeOp,
           [](Raising& r) { return Terms{r.paddle("shape", {{"Input", r.op().operand(0)}}).cast(DType::I64)}; }}};
}

}  // namespace pirogue::paddle
