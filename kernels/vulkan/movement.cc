#include <algorithm>
#include <bit>

#include "dialects/tensor/ops.h"
#include "kernels/fused/strided_moves.h"
#include "kernels/loop_nest.h"
#include "kernels/vulkan/kernels.h"
#include "kernels/vulkan/launch.h"
#include "kernels/vulkan/queue.h"

namespace pirogue::vulkan {
namespace {

/// As in `copy.glsl`.
constexpr size_t kMaxAxes = 9;

Shader copy_shader(size_t element_size) {
  const DType dtype = element_size == 1 ? DType::U8 : element_size == 2 ? DType::U16 : DType::U32;
  return {.buffers = {{"from", dtype}, {"to", dtype, true}}, .body = shader_text("copy.glsl")};
}

/// The aligned range that covers a strided region, and the index of `first` within it.
std::pair<Access, int64_t> range_around(const std::byte* first, int64_t size, std::span<const int64_t> sizes,
                                        std::span<const int64_t> strides, bool is_written) {
  int64_t lowest = 0, highest = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    (strides[axis] < 0 ? lowest : highest) += (sizes[axis] - 1) * strides[axis];
  }
  const std::byte* begin = first + lowest * size;
  begin -= std::bit_cast<uintptr_t>(begin) % kAlignment;
  return {{begin, static_cast<size_t>(first + (highest + 1) * size - begin), is_written}, (first - begin) / size};
}

void copy_strided(Stream& stream, size_t element_size, const Shape& shape, const fused::Strided& from,
                  const fused::Strided& to) {
  if (element_count(shape) == 0) return;
  Shape whole = shape;
  std::vector<Ints> strides = {from.strides, to.strides};
  // Copy 8-byte elements as two words, so that the device needs no 64-bit integers.
  if (element_size == 8) {
    element_size = 4;
    whole.push_back(2);
    for (Ints& operand : strides) {
      for (int64_t& stride : operand) stride *= 2;
      operand.push_back(1);
    }
  }
  auto& queue = static_cast<Queue&>(stream);
  const Pipeline*& pipeline = queue.copiers.at(element_size / 2);
  if (!pipeline) pipeline = &pipeline_of(queue.gpu(), copy_shader(element_size));
  const LoopNest nest(whole, strides);
  const size_t rank = std::min(nest.sizes().size(), kMaxAxes);
  const auto sizes = std::span(nest.sizes()).last(rank);
  const int64_t count = element_count(sizes), size = static_cast<int64_t>(element_size);
  // The host loops over any axes beyond `kMaxAxes`.
  for (int64_t row = 0; row < nest.rows(); row += count / nest.columns()) {
    std::vector<Access> bindings;
    Ints parameters = {count, static_cast<int64_t>(rank)};
    for (size_t operand = 0; operand < 2; ++operand) {
      const auto* first =
          static_cast<const std::byte*>((operand ? to : from).first) + nest.row_offset(operand, row) * size;
      const auto [range, start] =
          range_around(first, size, sizes, std::span(nest.strides(operand)).last(rank), operand == 1);
      bindings.push_back(range);
      parameters.push_back(start);
    }
    for (size_t axis = nest.sizes().size(); axis-- > nest.sizes().size() - rank;) {
      const bool moves = nest.sizes()[axis] > 1;
      parameters.insert(parameters.end(),
                        {nest.sizes()[axis], moves ? nest.strides(0)[axis] : 0, moves ? nest.strides(1)[axis] : 0});
    }
    queue.dispatch(*pipeline, std::move(bindings), {parameters.begin(), parameters.end()},
                   parts_of(count, kGroupThreads));
  }
}

template <fused::StridedMove move>
Kernel by_copies(const Site& site) {
  return with_cpu_fallback(
      [&op = site.root()](const Signature& signature) { return move(op, signature, copy_strided); });
}

}  // namespace

Kernels movement_kernels() {
  return {{tensor::kTransposeOp, kEveryDType, by_copies<fused::transpose>},
          {tensor::kBroadcastOp, kEveryDType, by_copies<fused::broadcast>},
          {tensor::kConcatOp, kEveryDType, by_copies<fused::concat>},
          {tensor::kSplitOp, kEveryDType, by_copies<fused::split>},
          {tensor::kSliceOp, kEveryDType, by_copies<fused::slice>},
          {.op = tensor::kUpdateSliceOp,
           .dtypes = kEveryDType,
           .compile = by_copies<fused::update_slice>,
           .reads_on_host = [](const Operation&, size_t operand) { return operand >= 2; }},
          {.op = tensor::kCheckOp,
           .dtypes = kEveryDType,
           .compile = by_copies<fused::checked_copy>,
           .reads_on_host = [](const Operation&, size_t operand) { return operand == 1; }}};
}

}  // namespace pirogue::vulkan
