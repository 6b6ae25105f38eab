// Quantisation, integer matmul and convolution, and bit packing.

#include <bit>

#include "dialects/tensor/ops.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"
#include "translator/onnx/read/windows.h"

namespace pirogue::onnx::reading {
namespace {

/// A scale or a zero point, shaped to broadcast against `x`.
Term parameter(const Call& c, const Term& given, const Term& x) {
  if (const auto shape = given.type().static_shape(); shape && element_count(*shape) == 1) return as_scalar(given);
  const int64_t axis = c.integer("axis", 1), block = c.integer("block_size", 0);
  if (block < 0) c.refuse("block_size");
  if (block > 0) return given.take(x.places(axis) / x.integer(block), axis);
  if (!c.has("axis") && x.rank() < 2) return as_scalar(given);
  return given.with_rank(1).unsqueeze(tensor::iota(1, x.rank() - x.type().axis(axis)));
}

/// `steps` is in units of the scale. Rounds half to even.
Term quantized(const Call& c, const Term& steps, const Term& zero) {
  if (!is_integer(zero.dtype()) || size_of(zero.dtype()) > 2) {
    c.refuse_because(fmt::format("cannot quantise to {}", zero.dtype()));
  }
  const double count = 1 << (8 * size_of(zero.dtype())), lowest = is_signed(zero.dtype()) ? -count / 2 : 0;
  const Term whole = steps.as_real().apply(tensor::kRoundOp, {}, {{kHalfToEvenAttr, true}});
  return zero.like((whole + whole.like(zero)).apply(tensor::kClampOp, {lowest, lowest + count - 1}));
}

Terms quantize(Call& c) {
  const Term x = c[0].cast(c.dtype("precision", is_float(c[1].dtype()) ? c[1].dtype() : DType::F32));
  const Term zero = c.has(2) ? parameter(c, c[2], x) : c.scalar(c.dtype("output_dtype", DType::U8), 0);
  return {quantized(c, x / x.like(parameter(c, c[1], x)), zero)};
}

Terms dequantize(Call& c) {
  const DType dtype = c.dtype("output_dtype", c[1].dtype());
  Term x = c[0].cast(DType::F32);
  if (c.has(2)) x = x - x.like(parameter(c, c[2], x));
  return {(x * x.like(parameter(c, c[1], x))).cast(dtype)};
}

Terms dynamic_quantize(Call& c) {
  const Term x = c[0], low = min(x.total(Reduction::Min), 0), span = max(x.total(Reduction::Max), 0) - low;
  const Term scale = select(span == 0, 1, span / 255), zero = quantized(c, -low / scale, c.scalar(DType::U8, 0));
  return {quantized(c, x / scale, zero), scale, zero};
}

/// A float dtype that accumulates `k` products of 8-bit differences exactly.
DType exact_for(const Dim& k) {
  return k.is_constant() && k.value() <= (1 << 24) / (255 * 255) ? DType::F32 : DType::F64;
}

/// Reshapes per-row parameters to a column.
Term per_row(const Term& given) { return given.rank() == 1 && given.type().dim(0) != 1 ? given.unsqueeze({1}) : given; }
Term per_column(const Term& given) { return given.rank() == 1 && given.type().dim(0) == 1 ? as_scalar(given) : given; }

/// The arguments are input indices.
Term integer_matmul(const Call& c, size_t left, size_t left_zero, size_t right, size_t right_zero) {
  const DType dtype = exact_for(c[left].type().has_rank() ? c[left].type().dim(-1) : Dim::unknown());
  if (!is_integer(c[left].dtype())) fail("takes integers, found {}", c[left].type());
  Term a = c[left].cast(dtype), b = c[right].cast(dtype);
  if (c.has(left_zero)) a = a - a.like(per_column(per_row(c[left_zero])));
  if (c.has(right_zero)) b = b - b.like(per_column(c[right_zero]));
  return matmul(a, b).cast(DType::I64).cast(DType::I32);
}

// In f64, since an f32 convolution may use an inexact algorithm such as Winograd.
Term integer_conv(const Call& c, size_t image, size_t image_zero, size_t filter, size_t filter_zero) {
  Term x = c[image].cast(DType::F64), w = c[filter].cast(DType::F64);
  if (c.has(image_zero)) x = x - x.like(as_scalar(c[image_zero]));
  if (c.has(filter_zero)) w = w - w.like(c[filter_zero]).flatten().unsqueeze(tensor::iota(1, w.rank()));
  return convolved(c, x, w).cast(DType::I64).cast(DType::I32);
}

Terms linear_matmul(Call& c) {
  const Term scale = per_column(per_row(c[1])).as_real() * per_column(c[4]).as_real() / per_column(c[6]).as_real();
  return {quantized(c, scale.like(integer_matmul(c, 0, 2, 3, 5)) * scale, per_column(c[7]))};
}

Terms linear_conv(Call& c) {
  Term acc = integer_conv(c, 0, 2, 3, 5);
  if (c.has(8)) acc = acc + along_channels(c[8], acc);
  const Term scale = as_scalar(c[1]) * along_channels(c[4].flatten(), acc) / as_scalar(c[6]);
  return {quantized(c, scale.like(acc) * scale, as_scalar(c[7]))};
}

/// Each group packs `digits` codes in base `radix` into `bits` bits.
struct Packing {
  int64_t radix, digits, bits;
};

Packing packing_of(const Call& c) {
  if (c.has("bits")) {
    if (c.positive("bits") > 8 || c.has("radix") || c.has("group_size")) c.refuse("bits");
    return {int64_t{1} << c.integer("bits"), 1, c.integer("bits")};
  }
  const int64_t radix = c.positive("radix"), digits = c.positive("group_size");
  if (radix < 2 || radix > 256) c.refuse("radix");
  int64_t count = 1;
  for (int64_t i = 0; i < digits; ++i) {
    if (__builtin_mul_overflow(count, radix, &count)) c.refuse("group_size");
  }
  return {radix, digits, static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(count - 1)))};
}

Term powers(const Term& x, int64_t base, int64_t count) {
  Ints all = {1};
  while (std::ssize(all) < count) all.push_back(all.back() * base);
  return x.integers(all);
}

/// Along the last axis, each element becomes `count` digits, the lowest first.
Term to_digits(const Term& x, int64_t base, int64_t count) {
  return (x.unsqueeze({-1}) / powers(x, base, count) % base).flatten(-2);
}

Term from_digits(const Term& x, int64_t base, int64_t count) {
  const Term outer = x.shape(0, x.rank() - 1), groups = (x.size(-1) + (count - 1)) / count;
  const Term whole = concat({x, x.filled({outer, groups * count - x.size(-1)}, 0)}, -1);
  return (whole.reshape({outer, groups, count}) * powers(x, base, count)).reduce(Reduction::Sum, {-1}).squeeze({-1});
}

Terms pack(Call& c) {
  const auto [radix, digits, bits] = packing_of(c);
  const DType word = c.dtype("output_type", DType::U8);
  if (word != DType::U8 && word != DType::U32) c.refuse("output_type");
  const Term groups = from_digits(c[0].cast(DType::I64).move_axis(c.integer("axis", -1), -1), radix, digits);
  return {from_digits(to_digits(groups, 2, bits), 2, word == DType::U8 ? 8 : 32)
              .cast(word)
              .move_axis(-1, c.integer("axis", -1))};
}

Terms unpack(Call& c) {
  const auto [radix, digits, bits] = packing_of(c);
  const Term words = c[0].cast(DType::I64).move_axis(c.integer("axis", -1), -1);
  const Term codes =
      to_digits(from_digits(to_digits(words, 2, c[0].dtype() == DType::U8 ? 8 : 32), 2, bits), radix, digits);
  return {codes.take(codes.iota(c[1]), -1).cast(DType::U8).move_axis(-1, c.integer("axis", -1))};
}

}  // namespace

Rows quantization_rows() {
  constexpr std::string_view kWindow = "auto_pad dilations group kernel_shape pads strides";
  return {{"QuantizeLinear", quantize, 3, "axis block_size output_dtype precision saturate"},
          {"DequantizeLinear", dequantize, 3, "axis block_size output_dtype"},
          {"DynamicQuantizeLinear", dynamic_quantize},
          {"MatMulInteger", [](Call& c) { return Terms{integer_matmul(c, 0, 2, 1, 3)}; }, 4},
          {"ConvInteger", [](Call& c) { return Terms{integer_conv(c, 0, 2, 1, 3)}; }, 4, kWindow},
          {"QLinearMatMul", linear_matmul, 8},
          {"QLinearConv", linear_conv, 9, kWindow},
          {"Pack", pack, 1, "axis bits radix group_size output_type"},
          {"Unpack", unpack, 2, "axis bits radix group_size"}};
}

}  // namespace pirogue::onnx::reading
