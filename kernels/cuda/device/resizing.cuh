// Source coordinates use the same f32 and f64 arithmetic as `reference`, so that ties round the same way.

FUNCTION int64_t clamped(int64_t coord, int64_t size) { return op::min(op::max(coord, int64_t(0)), size - 1); }

template <class T>
FUNCTION void resize(const ResizeArguments& a) {
  int64_t index = thread_index(), from = 0, stride = 1;
  if (index >= a.count) return;
#pragma unroll
  for (int axis = 0; axis < kMaxAxes; ++axis) {
    if (axis >= a.rank) break;
    int64_t coord = take_coord(index, a.to_sizes[axis]);
    if (a.steps[axis] >= 0) {
      coord = clamped(op::truncate(float(a.steps[axis]) * float(coord) + a.shift), a.from_sizes[axis]);
    }
    from += coord * stride;
    stride *= a.from_sizes[axis];
  }
  static_cast<T*>(a.to)[thread_index()] = static_cast<const T*>(a.from)[from];
}

template <class Real>
FUNCTION Real cubic_weight(Real distance) {
  constexpr Real kA = -0.75;
  if (distance <= 1) return ((kA + 2) * distance - (kA + 3)) * distance * distance + 1;
  return ((kA * distance - 5 * kA) * distance + 8 * kA) * distance - 4 * kA;
}

/// Reads `kTaps` elements along each resized axis, `a.taps` in all.
template <class T, int kTaps>
FUNCTION void interpolate(const ResizeArguments& a) {
  using Real = Wide<T>;
  int64_t index = thread_index(), coords[kMaxAxes];
  if (index >= a.count) return;
  float points[kMaxAxes];
#pragma unroll
  for (int axis = 0; axis < kMaxAxes; ++axis) {
    if (axis >= a.rank) break;
    coords[axis] = take_coord(index, a.to_sizes[axis]);
    if (a.steps[axis] < 0) continue;
    const float exact = a.steps[axis] * (float(coords[axis]) + a.shift) - a.shift;
    points[axis] = fminf(kTaps == 2 ? op::max(exact, 0.0f) : exact, float(a.from_sizes[axis] + 1));
    coords[axis] = int64_t(floorf(points[axis])) + 1 - kTaps / 2;
  }
  Real sum = 0;
  for (uint32_t tap = 0; tap < a.taps; ++tap) {
    int64_t from = 0, stride = 1;
    uint32_t digits = tap;
    Real weight = 1;
    bool is_read = true;
#pragma unroll
    for (int axis = 0; axis < kMaxAxes; ++axis) {
      if (axis >= a.rank) break;
      int64_t coord = coords[axis];
      if (a.steps[axis] >= 0) {
        coord += digits % kTaps;
        digits /= kTaps;
        const Real distance = op::abs(Real(points[axis]) - Real(coord));
        const Real own = kTaps == 2 ? 1 - distance : cubic_weight(distance);
        // Skip zero-weight neighbours: 0 * infinity is NaN.
        const bool is_idle = a.from_sizes[axis] == a.to_sizes[axis] || (kTaps == 2 && coord >= a.from_sizes[axis]);
        is_read = is_read && (own != 0 || !is_idle);
        weight *= own;
      }
      from += clamped(coord, a.from_sizes[axis]) * stride;
      stride *= a.from_sizes[axis];
    }
    if (is_read) sum += weight * widen(static_cast<const T*>(a.from)[from]);
  }
  static_cast<T*>(a.to)[thread_index()] = sum;
}
