// Conversions to and from quantised tensors, and bit packing.

#include "translator/onnx/read/quantization.h"

#include <bit>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/quantization.h"
#include "translator/onnx/read/four_bits.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

using Conversion = std::function<Term(const Term& x, const Term& scale, const Term& zero)>;

/// Shapes the scale and the zero point to broadcast against `x`: per tensor, per axis or per block.
Term converted(const Call& c, const Term& x, const Conversion& convert) {
  const int64_t axis = c.integer("axis", 1), block = c.integer("block_size", 0) == 0 ? 0 : c.positive("block_size");
  const auto shaped = [&](size_t input) {
    const Term given = c.has(input) ? parameter(c[input]) : c.scalar(DType::F32, 0);
    if (given.type().has_rank() && given.rank() == 0) return given;
    if (block > 0) return given.with_rank(x.rank()).unsqueeze({x.type().axis(axis) + 1});
    if (!c.has("axis") && x.rank() < 2) return as_scalar(given);
    return given.with_rank(1).unsqueeze(tensor::iota(1, x.rank() - x.type().axis(axis)));
  };
  const Term scale = shaped(1), zero = shaped(2);
  if (block == 0 || (scale.rank() == 0 && zero.rank() == 0)) return convert(x, scale, zero);
  return in_blocks(x, axis, block, [&](const Term& blocks) { return convert(blocks, scale, zero); });
}

Terms quantize(Call& c) {
  const auto narrow = dtype_of_4_bit_code(c.integer("output_dtype", 0));
  const DType to = c.has(2) ? c[2].dtype() : narrow ? *narrow : c.dtype("output_dtype", DType::U8);
  if (!is_integer(to) || size_of(to) > 2) c.refuse_because(fmt::format("cannot quantise to {}", to));
  const Attributes range = (c.has(2) ? has_4_bits(c[2]) : narrow.has_value()) ? range_of_4_bits(to) : Attributes();
  const DType precision = c.dtype("precision", is_float(c[1].dtype()) ? c[1].dtype() : DType::F32);
  return {converted(c, c[0].cast(precision), [&](const Term& x, const Term& scale, const Term& zero) {
    // A half type cannot hold every 16-bit zero point.
    if (is_half(precision) && size_of(to) == 2) return tensor::quantize((x / x.like(scale)).widened(), 1, zero, to);
    return tensor::quantize(x, scale, zero, to, range);
  })};
}

Terms dequantize(Call& c) {
  const Term real = converted(c, c[0], [](const Term& x, const Term& scale, const Term& zero) {
    return tensor::dequantize(x, scale.cast(DType::F32), zero);
  });
  return {real.cast(c.dtype("output_dtype", c[1].dtype()))};
}

Terms dynamic_quantize(Call& c) {
  const auto [levels, scale, zero] = quantized_dynamically(c[0]);
  return {levels, scale, zero};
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

Term parameter(const Term& given) {
  const auto shape = given.type().static_shape();
  return shape && element_count(*shape) == 1 ? as_scalar(given) : given;
}

Term zero_point(const Call& c, size_t input) {
  if (!c.has(input)) return c.scalar(DType::I32, 0);
  if (!tensor::is_8_bits(c[input].dtype())) fail("a zero point must be u8 or i8, found {}", c[input].type());
  return parameter(c[input]).cast(DType::I32);
}

Term in_blocks(const Term& x, int64_t axis, int64_t size, const std::function<Term(const Term&)>& function) {
  axis = x.type().axis(axis);
  const Term length = x.size(axis), blocks = (length + (size - 1)) / size;
  const auto with_axis = [&](const Terms& own) {
    Terms sizes = x.sizes();
    sizes.insert(sizes.erase(sizes.begin() + axis), own.begin(), own.end());
    return sizes;
  };
  const Dim& known = x.type().dim(axis);
  const bool is_whole = known.is_constant() && known.value() % size == 0;
  const Term padded = is_whole ? x : concat({x, x.filled(with_axis({blocks * size - length}), 0)}, axis);
  const Term y = function(padded.reshape(with_axis({blocks, size}))).reshape({padded.shape()});
  return is_whole ? y : y.slice(axis, 0, length);
}

Term unpacked(const Term& bytes, int64_t bits) {
  if (bytes.dtype() != DType::U8) fail("packed codes must be u8, found {}", bytes.type());
  if (bits == 4) return bytes.apply(tensor::kUnpackNibblesOp, {}, {{kToAttr, DType::U8}});
  return bits == 8 ? bytes : bytes.like(to_digits(bytes.cast(DType::I64), int64_t{1} << bits, 8 / bits));
}

Quantized quantized_dynamically(const Term& x) {
  const Term low = min(x.total(Reduction::Min), 0), span = max(x.total(Reduction::Max), 0) - low;
  const Term scale = select(span == 0, 1, span / 255), zero = tensor::quantize(-low, scale, 0, DType::U8);
  return {tensor::quantize(x, scale, zero, DType::U8), scale, zero};
}

Term dequantized_matmul(const Quantized& left, const Quantized& right) {
  const Term acc = left.levels.apply(tensor::kIntegerMatmulOp,
                                     {right.levels, left.zero.cast(DType::I32), right.zero.cast(DType::I32)});
  return acc.cast(DType::F32) * (left.scale.cast(DType::F32) * right.scale.cast(DType::F32));
}

Rows quantization_rows() {
  return {{"QuantizeLinear", quantize, 3, "axis block_size output_dtype precision saturate"},
          {"QuantizeLinear", quantize, 3, "axis", kMicrosoft},
          {"DequantizeLinear", dequantize, 3, "axis block_size output_dtype"},
          {"DequantizeLinear", dequantize, 3, "axis", kMicrosoft},
          {"DynamicQuantizeLinear", dynamic_quantize},
          {"Pack", pack, 1, "axis bits radix group_size output_type"},
          {"Unpack", unpack, 2, "axis bits radix group_size"}};
}

}  // namespace pirogue::onnx::reading
