/// The window of one output pixel.
template <bool kIsTransposed>
class Window {
 public:
  FUNCTION Window(const WindowArguments& a, int64_t pixel) : a_(a) {
#pragma unroll
    for (int axis = kMaxSpatialAxes - 1; axis >= 0; --axis) coord_[axis] = take_coord(pixel, a.axes[axis].output);
    image_ = pixel;
  }

  /// Calls `visit(input pixel, filter tap)` for each tap that is not in the padding.
  template <int kAxis = 0, class Visit>
  FUNCTION void for_each_tap(Visit visit, int64_t pixel = 0, int64_t tap = 0) const {
    if constexpr (kAxis == kMaxSpatialAxes) {
      visit(pixel, tap);
    } else {
      const WindowArguments::Axis& axis = a_.axes[kAxis];
      for (int64_t k = 0; k < axis.kernel; ++k) {
        const int64_t shift = k * axis.dilation - axis.pad, out = coord_[kAxis];
        if (kIsTransposed && (out - shift) % axis.stride != 0) continue;
        const int64_t in = kIsTransposed ? (out - shift) / axis.stride : out * axis.stride + shift;
        if (in < 0 || in >= axis.input) continue;
        for_each_tap<kAxis + 1>(visit, (kAxis == 0 ? image_ : pixel) * axis.input + in, tap * axis.kernel + k);
      }
    }
  }

  /// The input pixel under a filter tap, or -1 in the padding.
  FUNCTION int64_t pixel_under(int64_t tap) const {
    static_assert(!kIsTransposed);
    int64_t pixel = 0, stride = 1;
#pragma unroll
    for (int i = kMaxSpatialAxes - 1; i >= 0; --i) {
      const WindowArguments::Axis& axis = a_.axes[i];
      const int64_t in = coord_[i] * axis.stride + take_coord(tap, axis.kernel) * axis.dilation - axis.pad;
      if (in < 0 || in >= axis.input) return -1;
      pixel += in * stride;
      stride *= axis.input;
    }
    return image_ * stride + pixel;
  }

  /// The number of taps on the input or its padding, which is taken to be symmetric.
  FUNCTION int64_t padded_area() const {
    int64_t area = 1;
#pragma unroll
    for (int i = 0; i < kMaxSpatialAxes; ++i) {
      const WindowArguments::Axis& axis = a_.axes[i];
      area *= op::min(axis.kernel, op::max(axis.input + 2 * axis.pad - coord_[i] * axis.stride, int64_t(0)));
    }
    return area;
  }

 private:
  const WindowArguments& a_;
  int64_t image_, coord_[kMaxSpatialAxes];
};

/// Blocked summation, which limits the rounding error of long sums.
template <class T>
class BlockedSum {
 public:
  FUNCTION void add(T x) {
    block_ += x;
    if (++terms_ % kTermsInBlock != 0) return;
    total_ += block_;
    block_ = 0;
  }
  FUNCTION T total() const { return total_ + block_; }

 private:
  static constexpr uint32_t kTermsInBlock = 1024;
  T total_ = 0, block_ = 0;
  uint32_t terms_ = 0;
};

/// True if `x` replaces the running maximum. NaN always does.
template <class T>
FUNCTION bool is_higher(T x, T highest) {
  return x > highest || x != x;
}

/// Channel counts are in vectors of `kLanes`.
template <class T, int kLanes, bool kIsMax>
FUNCTION void pool(const WindowArguments& a) {
  int64_t pixel = thread_index(), taps = 0;
  if (pixel >= a.count) return;
  const int64_t channel = take_coord(pixel, a.output_channels);
  const Window<false> window(a, pixel);
  Wide<T> highest[kLanes];
  BlockedSum<Wide<T>> sums[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) highest[lane] = sizeof(T) == 1 ? 0 : -0x1.fffffep127f;
  window.for_each_tap([&](int64_t from, int64_t) {
    const Pack<T, kLanes> pack = static_cast<const Pack<T, kLanes>*>(a.from)[from * a.input_channels + channel];
    for (int lane = 0; lane < kLanes; ++lane) {
      const Wide<T> x = widen(pack.lanes[lane]);
      if (!kIsMax) sums[lane].add(x);
      if (kIsMax && (taps == 0 || is_higher(x, highest[lane]))) highest[lane] = x;
    }
    ++taps;
  });
  const Wide<T> area = kIsMax ? 1 : a.counts_pads ? window.padded_area() : taps;
  Pack<T, kLanes> result;
  for (int lane = 0; lane < kLanes; ++lane) result.lanes[lane] = kIsMax ? highest[lane] : sums[lane].total() / area;
  static_cast<Pack<T, kLanes>*>(a.to)[thread_index()] = result;
}

/// One thread for each vector of channels of a pixel. Channel counts are in vectors, and the filter is [channels,
/// taps].
template <class T, int kLanes>
FUNCTION void depthwise(const WindowArguments& a) {
  int64_t pixel = thread_index();
  if (pixel >= a.count) return;
  const int64_t channel = take_coord(pixel, a.output_channels);
  const int64_t area = a.axes[0].kernel * a.axes[1].kernel * a.axes[2].kernel;
  const T* weights = static_cast<const T*>(a.filter) + channel * kLanes * area;
  Wide<T> sums[kLanes] = {};
  Window<false>(a, pixel).for_each_tap([&](int64_t from, int64_t tap) {
    const Pack<T, kLanes> x = static_cast<const Pack<T, kLanes>*>(a.from)[from * a.input_channels + channel];
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] += widen(x.lanes[lane]) * widen(weights[lane * area + tap]);
  });
  Pack<T, kLanes> result;
  for (int lane = 0; lane < kLanes; ++lane) result.lanes[lane] = sums[lane];
  static_cast<Pack<T, kLanes>*>(a.to)[thread_index()] = result;
}

/// The fallback for convolutions that have no cuDNN plan.
template <class T, bool kIsTransposed>
FUNCTION void convolve(const WindowArguments& a) {
  int64_t pixel = thread_index();
  if (pixel >= a.count) return;
  const int64_t out = take_coord(pixel, a.output_channels);
  const int64_t ins = a.input_channels / a.groups, outs = a.output_channels / a.groups, first_in = out / outs * ins;
  const int64_t area = a.axes[0].kernel * a.axes[1].kernel * a.axes[2].kernel;
  Wide<T> sum = 0;
  Window<kIsTransposed>(a, pixel).for_each_tap([&](int64_t from, int64_t tap) {
    const T* x = static_cast<const T*>(a.from) + from * a.input_channels + first_in;
    const T* weights = static_cast<const T*>(a.filter) +
                       (kIsTransposed ? (first_in * area + tap) * outs + out % outs : (out * area + tap) * ins);
    for (int64_t i = 0; i < ins; ++i) sum += widen(x[i]) * widen(weights[kIsTransposed ? i * area * outs : i]);
  });
  static_cast<T*>(a.to)[thread_index()] = sum;
}

/// Each thread gathers from the windows that cover its pixel, so no atomics are needed. Channels are in vectors.
template <class T, int kLanes, bool kIsMax>
FUNCTION void pool_gradient(const WindowGradientArguments& a) {
  int64_t pixel = thread_index();
  if (pixel >= a.count) return;
  const int64_t channels = a.forward.input_channels, channel = take_coord(pixel, channels);
  const auto load = [&](const void* image, int64_t at) {
    return static_cast<const Pack<T, kLanes>*>(image)[at * channels + channel];
  };
  Wide<T> totals[kLanes] = {};
  Window<true>(a.backward, pixel).for_each_tap([&](int64_t out, int64_t) {
    const Window<false> window(a.forward, out);
    Wide<T> highest[kLanes] = {};
    bool is_chosen[kLanes] = {};
    int64_t taps = 0;
    window.for_each_tap([&](int64_t in, int64_t) {
      if constexpr (kIsMax) {
        const Pack<T, kLanes> x = load(a.forward.from, in);
        for (int lane = 0; lane < kLanes; ++lane) {
          if (taps > 0 && !is_higher(widen(x.lanes[lane]), highest[lane])) continue;
          highest[lane] = widen(x.lanes[lane]);
          is_chosen[lane] = in == pixel;
        }
      }
      ++taps;
    });
    const Wide<T> area = kIsMax ? 1 : a.forward.counts_pads ? window.padded_area() : taps;
    const Pack<T, kLanes> gradient = load(a.backward.from, out);
    for (int lane = 0; lane < kLanes; ++lane) {
      if (!kIsMax || is_chosen[lane]) totals[lane] += widen(gradient.lanes[lane]) / area;
    }
  });
  Pack<T, kLanes> result;
  for (int lane = 0; lane < kLanes; ++lane) result.lanes[lane] = totals[lane];
  static_cast<Pack<T, kLanes>*>(a.to)[thread_index()] = result;
}

/// The fallback for filter gradients that have no cuDNN plan. One thread per weight.
template <class T>
FUNCTION void filter_gradient(const WindowGradientArguments& a) {
  int64_t out = thread_index();
  if (out >= a.count) return;
  const WindowArguments& w = a.forward;
  const int64_t ins = w.input_channels / w.groups, outs = w.output_channels / w.groups;
  const int64_t in_group = take_coord(out, ins);
  const int64_t tap = take_coord(out, w.axes[0].kernel * w.axes[1].kernel * w.axes[2].kernel);
  const T* x = static_cast<const T*>(w.from) + out / outs * ins + in_group;
  const T* gradient = static_cast<const T*>(a.backward.from) + out;
  BlockedSum<Wide<T>> sum;
  for (int64_t pixel = 0; pixel < w.count / w.output_channels; ++pixel) {
    const int64_t from = Window<false>(w, pixel).pixel_under(tap);
    if (from >= 0) sum.add(widen(x[from * w.input_channels]) * widen(gradient[pixel * w.output_channels]));
  }
  static_cast<T*>(a.to)[thread_index()] = sum.total();
}
