#include <array>
#include <numeric>

#include "dialects/tensor/ops.h"
#include "kernels/llvm/op_kernels.h"
#include "kernels/partition.h"

namespace pirogue::jit {
namespace {

/// The blocks are counted, which tells each where to write, and then listed.
constexpr int64_t kBlock = 1 << 14;

int64_t count_true(const uint8_t* mask, Range block) {
  uint16_t count = 0;
#pragma omp simd reduction(+ : count)
  for (int64_t at = block.begin; at < block.end; ++at) count += mask[at] != 0;
  return count;
}

void list_true(const uint8_t* mask, Range block, const Shape& shape, int64_t* out) {
  // Without a branch, which would often be mispredicted.
  std::array<uint16_t, kBlock> offsets;
  int64_t count = 0;
  for (int64_t i = 0; i < block.size(); ++i) {
    offsets[count] = static_cast<uint16_t>(i);
    count += mask[block.begin + i] != 0;
  }
  // The coordinates advance as an odometer, which divides only where an axis overflows.
  Ints coordinates(shape.size());
  for (int64_t i = 0; i < count; ++i, out += shape.size()) {
    int64_t carry = offsets[i] + (i == 0 ? block.begin : -offsets[i - 1]);
    for (size_t axis = shape.size(); axis-- > 0;) {
      int64_t& coordinate = coordinates[axis] += carry;
      carry = coordinate < shape[axis] ? 0 : coordinate / shape[axis];
      out[axis] = coordinate -= carry * shape[axis];
    }
  }
}

Launch prepare(const Operation& /*op*/, const Signature& s) {
  return {[shape = s.input_shape(0), wanted = s.output_shape()[0]](const Call& call) {
    const auto* mask = static_cast<const uint8_t*>(call.inputs[0]);
    const int64_t size = element_count(shape), blocks = divide_up(size, kBlock);
    const auto for_each_block = [&](const auto& body) {
      share_tasks(blocks, threads_for(size),
                  [&](int64_t /*worker*/, int64_t i) { body(i, Range{i * kBlock, std::min((i + 1) * kBlock, size)}); });
    };
    Ints starts(blocks + 1);
    for_each_block([&](int64_t i, Range block) { starts[i + 1] = count_true(mask, block); });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    if (starts.back() != wanted) fail("{} elements are true, not {}", starts.back(), wanted);
    for_each_block([&](int64_t i, Range block) {
      if (starts[i] == starts[i + 1]) return;
      list_true(mask, block, shape, static_cast<int64_t*>(call.outputs[0]) + starts[i] * shape.size());
    });
  }};
}

}  // namespace

KernelDef nonzero_kernel() { return per_shape<prepare>(tensor::kNonzeroOp, {DType::Bool}); }

}  // namespace pirogue::jit
