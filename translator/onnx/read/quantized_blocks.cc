// ONNX Runtime's ops on weights that are packed, and quantised in blocks.

#include <bit>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/quantization.h"
#include "translator/onnx/read/four_bits.h"
#include "translator/onnx/read/quantization.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

int64_t bits_of(const Call& c) {
  const int64_t bits = c.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) c.refuse("bits");
  return bits;
}

int64_t block_size_of(const Call& c, std::optional<int64_t> usual = std::nullopt) {
  const int64_t size = c.positive("block_size", usual);
  if (size < 16 || !std::has_single_bit(static_cast<uint64_t>(size))) c.refuse("block_size");
  return size;
}

Terms matmul_n_bits(Call& c) {
  enum Input : uint8_t { kX, kWeights, kScales, kZeros, kGroups, kBias };
  constexpr int64_t kInt8Accuracy = 4;
  c.refuse_if_set({"weight_prepacked"});
  const int64_t k = c.positive("K"), n = c.positive("N"), bits = bits_of(c), size = block_size_of(c);
  const int64_t blocks = (k + size - 1) / size;
  Term x = c[kX].widened();
  if (!x.type().has_rank() || x.type().dim(-1) != k) {
    x = x.checked(x.size(-1) == k, "the input must have K columns").reshape({x.shape().slice(0, 0, -1), k});
  }
  const Term weights = c[kWeights].reshape({n, blocks, size * bits / 8}),
             scales = x.like(c[kScales].reshape({n, blocks}));
  const bool has_real_zeros = c.has(kZeros) && is_float(c[kZeros].dtype());
  Term zeros = 1 << (bits - 1);
  if (has_real_zeros) {
    zeros = c[kZeros].reshape({n, blocks});
  } else if (c.has(kZeros)) {
    zeros = unpacked(c[kZeros].reshape({n, (blocks * bits + 7) / 8}), bits).slice(1, 0, blocks);
  }

  Term y = 0;
  if (bits != 2 && !has_real_zeros && !c.has(kGroups)) {
    y = x.apply(tensor::kQuantizedMatmulOp, c.has(kZeros) ? Terms{weights, scales, zeros} : Terms{weights, scales},
                {{kBitsAttr, bits}, {kInt8ActivationsAttr, c.integer("accuracy_level", 0) == kInt8Accuracy}});
  } else {
    const auto per_weight = [&](const Term& each) {
      if (each.is_number()) return each;
      return c.has(kGroups) ? each.take(c[kGroups].slice(0, 0, k), 1) : each.unsqueeze({-1});
    };
    const Term levels = c.has(kGroups) ? unpacked(weights, bits).flatten(1).slice(1, 0, k) : unpacked(weights, bits);
    y = matmul(x, tensor::dequantize(levels, per_weight(scales), per_weight(zeros)).flatten(1).slice(1, 0, k), true);
  }
  return {c[kX].like(c.has(kBias) ? y + y.like(c[kBias]) : y)};
}

// Gathers first, so that only the rows that are looked up are unpacked and dequantised.
Terms gather_blocks(Call& c) {
  enum Input : uint8_t { kData, kIndices, kScales, kZeros };
  const Term data = c[kData];
  const bool is_packed = !has_4_bits(data);
  const int64_t bits = bits_of(c), size = block_size_of(c, 128), last = data.rank() - 1;
  const int64_t axis = data.type().axis(c.integer("gather_axis", 0)),
                blocked = data.type().axis(c.integer("quantize_axis", 1));
  if (!is_packed && bits != 4) c.refuse("bits");
  if (is_packed && (axis != 0 || blocked != last || last == 0)) {
    c.refuse_because("a table of uint8 must be gathered on its first axis, and quantised on its last");
  }
  // Within a block's axis, an index selects the parameters of its block.
  const Term indices = c[kIndices].cast(DType::I64);
  const Term block_indices = axis == blocked ? select(indices < 0, indices + data.size(axis), indices) / size : indices;
  const auto gathered = [&](const Term& table, const Term& where) {
    const Operation* unpacking = static_cast<Value*>(table)->producer(tensor::kUnpackNibblesOp);
    if (!unpacking || axis == last) return table.gather(where, axis);
    return table.with(unpacking->operand(0))
        .gather(where, axis)
        .apply(tensor::kUnpackNibblesOp, {}, unpacking->attrs());
  };
  const Term levels = is_packed ? unpacked(data.gather(indices), bits) : gathered(data, indices);
  const Term scales = c[kScales].with_rank(data.rank()).gather(block_indices, axis).widened();
  Term zeros = is_packed ? 1 << (bits - 1) : 0;
  if (c.has(kZeros)) zeros = gathered(c[kZeros].with_rank(data.rank()), block_indices);
  if (c.has(kZeros) && is_packed) zeros = unpacked(zeros, bits).slice(-1, 0, scales.size(-1));
  if (axis == blocked) return {c[kScales].like(tensor::dequantize(levels, scales, zeros))};

  const int64_t moved = blocked < axis ? blocked : blocked + indices.rank() - 1;
  return {c[kScales].like(in_blocks(levels, moved, size, [&](const Term& each) {
    return tensor::dequantize(each, scales.unsqueeze({moved + 1}),
                              c.has(kZeros) ? zeros.unsqueeze({moved + 1}) : zeros);
  }))};
}

}  // namespace

Rows quantized_block_rows() {
  return {{"MatMulNBits", matmul_n_bits, 6, "K N accuracy_level bits block_size weight_prepacked", kMicrosoft},
          {"GatherBlockQuantized", gather_blocks, 4, "bits block_size gather_axis quantize_axis", kMicrosoft}};
}

}  // namespace pirogue::onnx::reading
