#include "kernels/cuda/strided_copy.h"

#include <bit>

#include "kernels/cuda/source.h"
#include "kernels/loop_nest.h"

namespace pirogue::cuda {
namespace {

constexpr uint64_t kWidestAccess = 16;

/// Vectorises the copy if both sides are contiguous and aligned. Returns the bytes per access.
size_t widen_accesses(CopyArguments& a, size_t element_size) {
  if (a.from_strides[0] != 1 || a.to_strides[0] != 1) return element_size;
  uint64_t alignment = reinterpret_cast<uintptr_t>(a.from) | reinterpret_cast<uintptr_t>(a.to);
  for (int64_t axis = 1; axis < a.rank; ++axis) alignment |= (a.from_strides[axis] | a.to_strides[axis]) * element_size;
  const size_t size = widest_access(a.sizes[0] * element_size, alignment);
  const auto factor = static_cast<int64_t>(size / element_size);
  a.count /= factor;
  a.sizes[0] /= factor;
  for (int64_t axis = 1; axis < a.rank; ++axis) {
    a.from_strides[axis] /= factor;
    a.to_strides[axis] /= factor;
  }
  return size;
}

}  // namespace

size_t widest_access(uint64_t run_bytes, uint64_t alignment) {
  return size_t{1} << std::countr_zero(run_bytes | alignment | kWidestAccess);
}

void copy_strided(Stream& stream, size_t element_size, const Shape& shape, const Strided& from, const Strided& to) {
  if (element_count(shape) == 0) return;
  auto& queue = static_cast<Queue&>(stream);
  const LoopNest nest(shape, {from.strides, to.strides});
  const int64_t rank = std::min<int64_t>(std::ssize(nest.sizes()), kMaxAxes);
  const int64_t count = element_count(std::span(nest.sizes()).last(rank));
  // The host loops over any axes beyond `kMaxAxes`.
  for (int64_t row = 0; row < nest.rows(); row += count / nest.columns()) {
    CopyArguments a = {advanced(from.first, nest.row_offset(0, row), element_size),
                       const_cast<void*>(advanced(to.first, nest.row_offset(1, row), element_size)), count, rank};
    std::copy_n(nest.sizes().rbegin(), rank, a.sizes);
    std::copy_n(nest.strides(0).rbegin(), rank, a.from_strides);
    std::copy_n(nest.strides(1).rbegin(), rank, a.to_strides);
    const std::string type = type_of_size(widen_accesses(a, element_size));
    queue.add(device_function("movement.cuh", fmt::format("copy_strided<{}>", type), "CopyArguments"),
              words_of(grid_for(a.count), a));
  }
}

}  // namespace pirogue::cuda
