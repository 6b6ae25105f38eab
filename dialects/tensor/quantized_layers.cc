// Matmuls and convolutions on levels.

#include <bit>

#include "dialects/tensor/definitions.h"
#include "dialects/tensor/matmul.h"
#include "dialects/tensor/quantization.h"
#include "dialects/tensor/window.h"

namespace pirogue::tensor {
namespace {

/// So many products of 8-bit differences add up exactly in f32.
constexpr int64_t kMaxExactTerms = (1 << 24) / (255 * 255);

DType checked_result_dtype(const Inference& c) {
  for (size_t i = 0; i < c.operand_count(); ++i) {
    const DType dtype = c.tensor(i).dtype();
    if (i <= kWeights ? !is_8_bits(dtype) : dtype != DType::I32) {
      fail("operand {} must be {}, found {}", i, i <= kWeights ? "u8 or i8" : "i32", c.tensor(i));
    }
  }
  const DType to = c.attr(kToAttr);
  if (to != DType::I32 && to != DType::F32) fail("cannot give {}", to);
  return to;
}

void check_broadcasts_to(const Inference& c, size_t operand, Dims dims) {
  if (operand >= c.operand_count() || !c.tensor(operand).has_rank()) return;
  const Type& type = c.tensor(operand);
  bool fits = type.rank() <= std::ssize(dims);
  for (int64_t axis = -1; fits && axis >= -type.rank(); --axis) {
    const Dim& wanted = dims.end()[axis];
    fits = type.dim(axis) == 1 ||
           !provably_different(wanted == 1 ? type.dim(axis) : broadcast(type.dim(axis), wanted), wanted);
  }
  if (!fits) fail("operand {} must broadcast to {}, found {}", operand, bracketed(dims), type);
}

void infer_integer_matmul(Inference& c) {
  const DType to = checked_result_dtype(c);
  const Type &left = c.tensor(kActivations), &right = c.tensor(kWeights);
  if (!left.has_rank() || !right.has_rank()) return c.add_result(Type::unranked(to));
  const MatmulShape shape = matmul_shape(c.op(), left, right);
  const auto with_last = [](Dims dims, const Dims& last) {
    dims.insert(dims.end(), last.begin(), last.end());
    return dims;
  };
  check_broadcasts_to(c, kActivationZero, with_last(shape.left_batch, left.rank() > 1 ? Dims{shape.rows, 1} : Dims{1}));
  check_broadcasts_to(c, kWeightZero,
                      with_last(shape.right_batch, right.rank() > 1 ? Dims{1, shape.columns} : Dims{1}));
  check_broadcasts_to(c, kIntegerBias, right.rank() > 1 ? Dims{shape.columns} : Dims{});
  c.add_result(Type::tensor(to, shape.result_dims(left, right)));
}

void infer_integer_conv(Inference& c) {
  const DType to = checked_result_dtype(c);
  const Window window = window_of(c.op(), c.operands());
  check_broadcasts_to(c, kActivationZero, {});
  for (const size_t operand : {kWeightZero, kIntegerBias}) check_broadcasts_to(c, operand, {window.output_channels});
  c.add_result(Type::tensor(to, window.output_dims()));
}

/// `sums` are exact, and in a float type.
Values finished(const Operation& op, const Term& sums, const std::function<Term(const Term&)>& along_channels) {
  const Term whole = sums.cast(DType::I64).cast(DType::I32);
  const bool has_bias = op.operands().size() > kIntegerBias;
  if (!has_bias && sums.dtype() == DType::F32 && op.attr(kToAttr) == DType::F32) return {sums};
  return {(has_bias ? whole + along_channels(sums.with(op.operand(kIntegerBias))) : whole).cast(op.attr(kToAttr))};
}

DType exact_dtype(const Dim& terms) { return provably_less(terms, kMaxExactTerms + 1) ? DType::F32 : DType::F64; }

Values expand_integer_matmul(Builder& b, const Operation& op) {
  const Terms x = terms_of(b, op.operands());
  const DType dtype = exact_dtype(x[kActivations].type().has_rank() ? x[kActivations].type().dim(-1) : Dim::unknown());
  const auto centred = [&](size_t levels, size_t zero) { return x[levels].cast(dtype) - x[zero].cast(dtype); };
  return finished(op, matmul(centred(kActivations, kActivationZero), centred(kWeights, kWeightZero)), std::identity());
}

// Winograd's algorithm, which is not exact, takes no filter of integers.
Values expand_integer_conv(Builder& b, const Operation& op) {
  const Terms x = terms_of(b, op.operands());
  const int64_t axes = std::ssize(op.attr(kStridesAttr));
  const Type& filter = x[kWeights].type();
  const DType dtype =
      exact_dtype(filter.has_rank() ? product({filter.dims().begin() + 1, filter.dims().end()}) : Dim::unknown());
  Attributes window = op.attrs();
  std::erase_if(window, [](const NamedAttribute& attr) { return kToAttr == attr.name; });
  const Term weights = x[kWeights].cast(dtype) - x[kWeightZero].cast(dtype).flatten().unsqueeze(iota(1, axes + 2));
  const Term sums = (x[kActivations].cast(dtype) - x[kActivationZero].cast(dtype)).apply(kConvOp, {weights}, window);
  return finished(op, sums, [&](const Term& bias) {
    return op.attr(kLayoutAttr) == kChannelsLast ? bias : bias.flatten().unsqueeze(iota(1, axes + 1));
  });
}

Dim count_by_filter(const Operation& /*op*/, const Type& /*x*/, const Type& filter, const Type& result) {
  return product(result.dims()) * product(Dims(filter.dims().begin() + 1, filter.dims().end()));
}

Dim count_by_rows(const Operation& /*op*/, const Type& x, const Type& /*weights*/, const Type& result) {
  return product(result.dims()) * x.dim(-1);
}

void infer_quantized_matmul(Inference& c) {
  constexpr int64_t kMinBlockSize = 16;
  const Type &x = c.tensor(0), &weights = c.tensor(1);
  const auto shape = weights.static_shape();
  const int64_t bits = c.attr(kBitsAttr);
  if (bits != 4 && bits != 8) fail("the weights must have 4 or 8 bits, not {}", bits);
  if (weights.dtype() != DType::U8 || !shape || shape->size() != 3 ||
      !std::has_single_bit(static_cast<uint64_t>(shape->back())) || shape->back() * 8 / bits < kMinBlockSize) {
    fail("the weights must be u8[N, blocks, bytes], in blocks of 16 or a larger power of two, found {}", weights);
  }
  const int64_t n = (*shape)[0], blocks = (*shape)[1], block_size = shape->back() * 8 / bits;
  for (size_t i = 2; i < c.operand_count(); ++i) {
    const Type wanted = Type::tensor(i == 2 ? DType::F32 : DType::U8, {n, blocks});
    if (!compatible(c.tensor(i), wanted)) fail("operand {} must be {}, found {}", i, wanted, c.tensor(i));
  }
  if (x.dtype() != DType::F32) fail("takes f32, found {}", x);
  if (!x.has_rank()) return c.add_result(x);
  if (provably_different(ceil_div(x.dim(-1), block_size), blocks)) {
    fail("cannot multiply {} by {} blocks of {}", x, blocks, block_size);
  }
  Dims dims = x.dims();
  dims.back() = n;
  c.add_result(x.with_dims(std::move(dims)));
}

/// Each block of each row, rounded to 255 levels around zero.
Term through_int8(const Term& x, const BlockShape& shape) {
  const Term rows = x.shape().slice(0, 0, -1), k = x.size(-1);
  const Term padded = concat({x, x.filled({rows, shape.blocks * shape.block_size - k}, 0)}, -1);
  const Term blocks = padded.reshape({rows, shape.blocks, shape.block_size});
  const Term scale = abs(blocks).reduce(Reduction::Max, {-1}) / 127;
  const Term levels = quantize(blocks, select(scale == 0, 1, scale), 0, DType::I8, {{kRangeAttr, Ints{-127, 127}}});
  return dequantize(levels, scale, 0).reshape({padded.shape()}).slice(-1, 0, k);
}

Term dequantized_weights(const Operation& op, const Terms& x) {
  const int64_t bits = op.attr(kBitsAttr);
  const Term levels = bits == 4 ? x[1].apply(kUnpackNibblesOp, {}, {{kToAttr, DType::U8}}) : x[1];
  const Term zero = x.size() > 3 ? x[3].unsqueeze({-1}) : Term(1 << (bits - 1));
  return dequantize(levels, x[2].unsqueeze({-1}), zero).flatten(1).slice(1, 0, x[0].size(-1));
}

Values expand_quantized_matmul(Builder& b, const Operation& op) {
  const Terms x = terms_of(b, op.operands());
  return {matmul(op.attr(kInt8ActivationsAttr) ? through_int8(x[0], block_shape(op)) : x[0], dequantized_weights(op, x),
                 true)};
}

// Straight through the rounding of the activations.
Values smooth_quantized_matmul(Builder& b, const Operation& op, const Values& operands) {
  const Terms x = terms_of(b, operands);
  return {matmul(x[0], dequantized_weights(op, x), true)};
}

}  // namespace

BlockShape block_shape(const Operation& matmul) {
  const Shape shape = matmul.operand(1)->type().static_shape().value();
  const int64_t bits = matmul.attr(kBitsAttr);
  return {.n = shape[0], .blocks = shape[1], .block_size = shape[2] * 8 / bits, .bits = bits};
}

void add_quantized_layers(Dialect& dialect) {
  const AttrDef to = {kToAttr, DType::I32};
  dialect.ops.push_back(
      {.name = kIntegerMatmulOp,
       .operands = {4, 5},
       .attrs = {to},
       .infer = infer_integer_matmul,
       .expand = expand_integer_matmul,
       .is_sensitive = always,
       .multiplications = count_by_rows,
       .operand_names = {"left", "right", "left_zero", "right_zero", "bias"},
       .summary =
           "`(left - left_zero) @ (right - right_zero) + bias` on u8 or i8, summed exactly in i32 and then cast to "
           "`to`, i32 or f32. "
           "The zero points and the bias are i32: one number, or one for each row of `left` or column of `right`."});
  dialect.ops.push_back({.name = kIntegerConvOp,
                         .operands = {4, 5},
                         .attrs = {to,
                                   {kGroupsAttr, 1},
                                   {kDilationsAttr, Ints{}},
                                   kStridesAttr,
                                   {kPadsAttr, Ints{}},
                                   {kSamePaddingAttr, false},
                                   {kLayoutAttr, kChannelsFirst}},
                         .infer = infer_integer_conv,
                         .expand = expand_integer_conv,
                         .is_sensitive = always,
                         .multiplications = count_by_filter,
                         .operand_names = {"x", "filter", "x_zero", "filter_zero", "bias"},
                         .summary = "A `conv` as `integer_matmul` is a `matmul`. `x_zero` has rank 0, and fills the "
                                    "padding. The other two may have one number for each output channel."});
  dialect.ops.push_back(
      {.name = kQuantizedMatmulOp,
       .operands = {3, 4},
       .attrs = {kBitsAttr, {kInt8ActivationsAttr, false}},
       .infer = infer_quantized_matmul,
       .expand = expand_quantized_matmul,
       .is_sensitive = always,
       .multiplications = count_by_rows,
       .gradient_formula = smooth_quantized_matmul,
       .operand_names = {"x", "weights", "scales", "zeros"},
       .summary =
           "f32[..., K] times N columns of weights with 4 or 8 `bits`, in blocks along K: u8[N, blocks, bytes], packed "
           "as for `unpack_nibbles`. "
           "The last block may reach past K. `scales` is f32[N, blocks], and `zeros` is u8 of that shape, or else the "
           "middle level. "
           "With `int8_activations`, each block of each row of `x` is first rounded to the levels -127 to 127."});
}

}  // namespace pirogue::tensor
