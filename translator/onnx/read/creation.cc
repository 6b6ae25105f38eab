// Ops that make tensors: constants, ranges and random numbers.

#include <algorithm>

#include "dialects/tensor/ops.h"
#include "pir/inference.h"
#include "translator/onnx/read/four_bits.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"
#include "translator/onnx/read/translator.h"

namespace pirogue::onnx::reading {
namespace {

Term stored(const Call& c, std::string_view name, AttrKind kind) {
  try {
    return constant_of(c.translator().builder(), c.attr(name, kind).tensor);
  } catch (const Error& error) {
    c.refuse_because(fmt::format("{}: {}", name, error.what()));
  }
}

Terms constant(Call& c) {
  if (c.has("sparse_value")) return {stored(c, "sparse_value", kSparse)};
  if (c.has("value_int")) return {c.constant(Tensor::of_ints(DType::I64, {}, {c.integer("value_int")}))};
  if (c.has("value_ints")) return {c.list(c.integers("value_ints"))};
  if (c.has("value_float")) return {c.scalar(DType::F32, c.real("value_float", 0))};
  if (!c.has("value_floats")) return {stored(c, "value", kTensor)};
  const Floats& reals = c.attr("value_floats", kReals).reals;
  return {c.constant(Tensor::of_floats(DType::F32, {std::ssize(reals)}, reals))};
}

Terms constant_of_shape(Call& c) {
  const Weight* value =
      static_cast<Value*>(c.has("value") ? stored(c, "value", kTensor) : c.scalar(DType::F32, 0))->constant();
  if (!value) c.refuse_because("a value of int4 or uint4 is not supported");
  if (value->size() != 1) c.refuse_because("value must have one element");
  return {c.constant(value->reshaped({})).apply(tensor::kBroadcastOp, {c[0]})};
}

Terms eye_like(Call& c) {
  const Term x = c[0].with_rank(2);
  return {(x.places(1) - x.places(0).unsqueeze({1}) == x.integer(c.integer("k", 0))).cast(c.dtype("dtype", x.dtype()))};
}

Terms range(Call& c) {
  const DType dtype = c[0].dtype();
  const DType working = is_half(dtype) ? c.dtype("stash_type", DType::F32) : is_float(dtype) ? dtype : DType::I64;
  const auto bound = [&](size_t input) { return as_scalar(c[input]).cast(working); };
  const Term start = bound(0), span = bound(1) - start, step = bound(2);
  const Term stride =
      is_float(dtype) || known_number(step).value_or(0) != 0 ? step : step.checked(step != 0, "the step is 0");
  const Term count = is_float(dtype)           ? (span / step).apply(tensor::kCeilOp).cast(DType::I64)
                     : known_number(step) == 1 ? span
                                               : 0 - (0 - span) / stride;
  Term indices = start.iota(max(count, 0));
  // Fold it to a constant, so that it can be used as a list of axes.
  if (const auto shape = indices.type().static_shape(); shape && shape->front() <= kMaxTrackedElements) {
    indices = c.list(tensor::iota(0, shape->front()));
  }
  const Term offsets = start.like(indices) * step;
  return {(known_number(start) == 0 ? offsets : offsets + start).cast(dtype)};
}

Term drawn(const Call& c, const Term& shape, Distribution kind, DType dtype) {
  const int64_t own = c.type() == "Dropout" ? c.integer("seed", 0) : truncate(c.real("seed", 0));
  const Term seed = c.translator().next_seed() + shape.integer(wrap_to(DType::I32, own)) * 0x1p32;
  return shape.apply(tensor::kRandomOp, {seed}, {{kDistributionAttr, kind}, {kDtypeAttr, wide(dtype)}});
}

Terms random(Call& c) {
  const bool is_like = c.type().ends_with("Like"), is_normal = c.type().starts_with("RandomNormal");
  const DType dtype = c.dtype("dtype", is_like ? c[0].dtype() : DType::F32);
  const Term shape = is_like ? c[0].shape() : c.list(c.attr("shape", kIntegers).integers);
  const Term x = drawn(c, shape, is_normal ? Distribution::Normal : Distribution::Uniform, dtype);
  const double low = c.real("low", 0);
  return {(is_normal ? x * c.real("scale", 1) + c.real("mean", 0) : x * (c.real("high", 1) - low) + low).cast(dtype)};
}

Terms bernoulli(Call& c) {
  const Term p = c[0];
  return {(drawn(c, p.shape(), Distribution::Uniform, p.dtype()) < p.widened()).cast(c.dtype("dtype", p.dtype()))};
}

Terms multinomial(Call& c) {
  const Term logits = c[0].with_rank(2).widened();
  const Term bounds =
      logits.apply(tensor::kSoftmaxOp).apply(tensor::kScanOp, {}, {{kKindAttr, Reduction::Sum}, {kAxisAttr, 1}});
  const Term draws =
      drawn(c, logits.list({logits.size(0), c.positive("sample_size", 1)}), Distribution::Uniform, logits.dtype());
  const Term classes =
      bounds.apply(tensor::kSearchSortedOp, {draws * bounds.slice(1, -1, bounds.size(1))}, {{kRightAttr, true}});
  return {min(classes, logits.size(1) - 1).cast(c.dtype("dtype", DType::I32))};
}

Terms dropout(Call& c) {
  const Term x = c[0], kept = c.scalar(DType::Bool, 1).broadcast({x.shape()});
  if (!c.has(2) || known_number(c[2]) == 0) return {x, c.opset() < 10 ? x.like(kept) : kept};
  const Term ratio = c.has(1) ? as_scalar(c[1]).as_real() : c.scalar(DType::F32, 0.5);
  const Term rate = select(as_scalar(c[2]), ratio, 0);
  const Term is_kept = drawn(c, x.shape(), Distribution::Uniform, rate.dtype()) >= rate;
  return {select(is_kept, x / x.like(1 - rate), 0), is_kept};
}

}  // namespace

Rows creation_rows() {
  return {{"Constant", constant, 0, "value sparse_value value_int value_ints value_float value_floats"},
          {"ConstantOfShape", constant_of_shape, 1, "value"},
          {"EyeLike", eye_like, 1, "dtype k"},
          {"Range", range, 3, "stash_type"},
          {"RandomNormal", random, 0, "shape dtype seed mean scale"},
          {"RandomNormalLike", random, 1, "dtype seed mean scale"},
          {"RandomUniform", random, 0, "shape dtype seed low high"},
          {"RandomUniformLike", random, 1, "dtype seed low high"},
          {"Bernoulli", bernoulli, 1, "dtype seed"},
          {"Multinomial", multinomial, 1, "dtype seed sample_size"},
          {"Dropout", dropout, 3, "ratio seed"}};
}

}  // namespace pirogue::onnx::reading
