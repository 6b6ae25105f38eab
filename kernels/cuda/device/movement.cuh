template <class T>
FUNCTION void copy_strided(const CopyArguments& a) {
  int64_t index = thread_index(), from = 0, to = 0;
  if (index >= a.count) return;
#pragma unroll
  for (int axis = 0; axis < kMaxAxes; ++axis) {
    if (axis >= a.rank) break;
    const int64_t coord = axis + 1 == a.rank ? index : take_coord(index, a.sizes[axis]);
    from += coord * a.from_strides[axis];
    to += coord * a.to_strides[axis];
  }
  static_cast<T*>(a.to)[to] = static_cast<const T*>(a.from)[from];
}

/// Clamps a slice bound, as `tensor::slice_range` does.
FUNCTION int64_t clamp_bound(int64_t bound, int64_t size, int64_t lowest) {
  return bound >= 0 ? op::min(bound, size + lowest) : op::max(bound + size, lowest);
}

/// A grid-stride loop, since the host does not know the region's size.
template <class T, class Start, class End>
FUNCTION void update_slice(const UpdateArguments& a) {
  int64_t firsts[kMaxAxes], counts[kMaxAxes], total = 1;
#pragma unroll
  for (int i = 0; i < kMaxAxes; ++i) {
    if (i >= a.rank) break;
    const UpdateArguments::Axis axis = a.axes[i];
    const int64_t start = axis.bound < 0 ? 0 : static_cast<const Start*>(a.starts)[axis.bound];
    if (axis.is_indexed) {
      if (start < -axis.size || start >= axis.size) return void(*a.bad_index = {start, axis.size, 0});
      firsts[i] = start < 0 ? start + axis.size : start;
      counts[i] = 1;
      continue;
    }
    const int64_t end = axis.bound < 0 ? axis.size : static_cast<const End*>(a.ends)[axis.bound];
    const int64_t lowest = axis.step > 0 ? 0 : -1, stop = clamp_bound(end, axis.size, lowest),
                  length = op::abs(axis.step);
    firsts[i] = clamp_bound(start, axis.size, lowest);
    total *= counts[i] =
        (op::max(axis.step > 0 ? stop - firsts[i] : firsts[i] - stop, int64_t(0)) + length - 1) / length;
    if (axis.value_size != 1 && axis.value_size != counts[i]) {
      return void(*a.bad_value = {counts[i], axis.value_size, 0});
    }
  }
  for (int64_t element = thread_index(); element < total; element += int64_t(gridDim.x) * kBlockThreads) {
    int64_t rest = element, from = 0, to = 0, from_stride = 1, to_stride = 1;
#pragma unroll
    for (int i = 0; i < kMaxAxes; ++i) {
      if (i >= a.rank) break;
      const UpdateArguments::Axis axis = a.axes[i];
      const int64_t coord = take_coord(rest, counts[i]);
      from += axis.value_size == 1 ? 0 : coord * from_stride;
      to += (firsts[i] + coord * axis.step) * to_stride;
      from_stride *= axis.value_size;
      to_stride *= axis.size;
    }
    static_cast<T*>(a.to)[to] = static_cast<const T*>(a.value)[from];
  }
}
