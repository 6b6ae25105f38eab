#include "executor/passes/quantized_constant.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "dialects/tensor/quantization.h"
#include "kernels/evaluate.h"
#include "kernels/loop_nest.h"
#include "support/halves.h"

namespace pirogue {
namespace {

constexpr int64_t kMinBlockSize = 16, kMaxBlockSize = 128;

/// A dense tensor of `shape`, whose elements lie at `strides` in `from`.
template <class Element>
Tensor gathered_as(const Tensor& from, const Shape& shape, const Ints& strides) {
  Tensor to(from.dtype(), shape);
  const LoopNest nest(shape, {strides});
  auto* next = reinterpret_cast<Element*>(to.data());
  for (int64_t row = 0; row < nest.rows(); ++row) {
    const auto* first = reinterpret_cast<const Element*>(from.data()) + nest.row_offset(0, row);
    for (int64_t i = 0, step = nest.column_stride(0); i < nest.columns(); ++i) *next++ = first[i * step];
  }
  return to;
}

Tensor permuted(const Tensor& x, const Ints& perm) {
  Shape shape;
  for (const int64_t axis : perm) shape.push_back(x.shape()[axis]);
  return (x.dtype() == DType::F32 ? gathered_as<float> : gathered_as<uint8_t>)(x, shape,
                                                                               permuted_strides(x.shape(), perm));
}

QuantizedConstant permuted(const QuantizedConstant& x, const Ints& perm) {
  return {permuted(x.levels.load(), perm), permuted(x.scales, perm), permuted(x.zeros, perm)};
}

Tensor with_rank(const Tensor& x, size_t rank) {
  Shape shape = x.shape();
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return x.reshaped(shape);
}

std::optional<QuantizedConstant> of_dequantize(const Operation& op) {
  const Weight *levels = op.operand(0)->constant(), *scales = op.operand(1)->constant(),
               *zeros = op.operand(2)->constant();
  if (!levels || !scales || !zeros || !tensor::is_8_bits(levels->dtype()) || scales->dtype() != DType::F32 ||
      levels->size() == 0 || op.result()->type().static_shape() != levels->shape()) {
    return std::nullopt;
  }
  const auto is_level = [&](double zero) {
    return std::abs(zero) < 256 && static_cast<double>(wrap_to(levels->dtype(), std::lround(zero))) == zero;
  };
  if (!std::ranges::all_of(zeros->floats(), is_level)) return std::nullopt;
  return QuantizedConstant{*levels, with_rank(scales->load(), levels->shape().size()),
                           with_rank(zeros->load(), levels->shape().size())};
}

}  // namespace

std::optional<QuantizedConstant> QuantizedConstant::of(const Value* value, const KernelRegistry& registry) {
  const Operation* op = value->producer();
  if (op && op->is(tensor::kDequantizeOp)) return of_dequantize(*op);
  if (!op || (!op->has(Trait::View | Trait::Slices) && !op->is(tensor::kTransposeOp))) return std::nullopt;
  const auto shape = value->type().static_shape();
  const auto before = shape && element_count(*shape) > 0 ? of(op->operand(0), registry) : std::nullopt;
  if (!before) return std::nullopt;
  if (op->is(tensor::kTransposeOp)) return permuted(*before, op->attr(kPermAttr));
  std::vector<Tensor> operands(1);
  for (const Value* operand : std::span(op->operands()).subspan(1)) {
    if (!operand->constant()) return std::nullopt;
    operands.push_back(operand->constant()->load());
  }
  const auto rearranged = [&](const Tensor& x) {
    if (x.size() == 1 && x.dtype() == DType::F32) return x.reshaped(Shape(shape->size(), 1));
    const Shape& whole = before->levels.shape();
    operands[0] = x.shape() == whole ? x : gathered_as<float>(x, whole, broadcast_strides(x.shape(), whole));
    return evaluate(registry, *op, operands)[0];
  };
  return QuantizedConstant{rearranged(before->levels.load()), rearranged(before->scales), rearranged(before->zeros)};
}

QuantizedConstant QuantizedConstant::transposed() const { return permuted(*this, {1, 0}); }

std::optional<std::pair<Floats, Floats>> QuantizedConstant::along(size_t axis) const {
  const auto values_of = [&](const Tensor& x) -> std::optional<Floats> {
    const auto [outer, size, inner] = around_axis(x.shape(), static_cast<int64_t>(axis));
    const float* elements = floats_of(x);
    for (int64_t i = 0; i < x.size(); ++i) {
      if (elements[i] != elements[i / inner % size * inner]) return std::nullopt;
    }
    Floats values(levels.shape()[axis]);
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = elements[i % size * inner];
    return values;
  };
  const auto own_scales = values_of(scales), own_zeros = own_scales ? values_of(zeros) : std::nullopt;
  return own_zeros ? std::optional(std::pair(*own_scales, *own_zeros)) : std::nullopt;
}

std::optional<std::pair<std::vector<Tensor>, int64_t>> QuantizedConstant::in_blocks() const {
  const int64_t k = levels.shape()[0], n = levels.shape()[1];
  // Each row at which a scale or a zero point changes must begin a block.
  int64_t block_size =
      std::min<int64_t>(kMaxBlockSize, std::bit_ceil(static_cast<uint64_t>(std::max(k, kMinBlockSize))));
  for (const Tensor& x : {scales, zeros}) {
    const int64_t width = x.shape()[1];
    for (int64_t row = 1; row < x.shape()[0]; ++row) {
      const float* own = floats_of(x) + row * width;
      if (!std::equal(own, own + width, own - width)) block_size = std::min(block_size, row & -row);
    }
  }
  if (block_size < kMinBlockSize) return std::nullopt;

  const Tensor stored = levels.load();
  const bool is_signed = stored.dtype() == DType::I8;
  const std::span bytes(reinterpret_cast<const uint8_t*>(stored.data()), stored.size());
  const auto fits_nibble = [&](auto level) {
    return static_cast<uint8_t>(static_cast<int>(level) + (is_signed ? 8 : 0)) < 16;
  };
  const int64_t bits = std::ranges::all_of(bytes, fits_nibble) &&
                               std::ranges::all_of(std::span(floats_of(zeros), zeros.size()), fits_nibble)
                           ? 4
                           : 8;
  const int middle = 1 << (bits - 1), shift = is_signed ? middle : 0;
  const int64_t blocks = (k + block_size - 1) / block_size;
  std::vector<Tensor> operands = {Tensor(DType::U8, {n, blocks, block_size * bits / 8}),
                                  Tensor(DType::F32, {n, blocks}), Tensor(DType::U8, {n, blocks})};
  std::memset(operands[0].data(), 0, operands[0].byte_size());
  const auto at = [](const Tensor& x, int64_t row, int64_t column) {
    return floats_of(x)[row % x.shape()[0] * x.shape()[1] + column % x.shape()[1]];
  };
  for (int64_t block = 0; block < blocks; ++block) {
    for (int64_t column = 0; column < n; ++column) {
      const int64_t first = block * block_size, index = column * blocks + block;
      floats_of(operands[1])[index] = at(scales, first, column);
      operands[2].data()[index] = static_cast<std::byte>(static_cast<int>(at(zeros, first, column)) + shift);
      for (int64_t i = 0; i < std::min(block_size, k - first); ++i) {
        const auto level = static_cast<std::byte>(bytes[(first + i) * n + column] + shift);
        operands[0].data()[(index * block_size + i) * bits / 8] |= level << (i * bits % 8);
      }
    }
  }
  if (std::ranges::count(operands[2].bytes(), static_cast<char>(middle)) == n * blocks) operands.pop_back();
  return std::pair(operands, bits);
}

}  // namespace pirogue
