// Kernel arguments: one struct per kernel. Host and device both compile this file, so it has no includes. Every field
// is 8 bytes, because the structs are compared word by word and must have no padding.

constexpr int kBlockThreads = 256, kMaxAxes = 8, kMaxSpatialAxes = 3, kMaxSmallCopies = 16;

/// An error report from a kernel, in pinned host memory. `size` is zero until there is one.
struct Fault {
  int64_t index, size, number;
};

/// Splits a block into thread groups, each of which reduces one row. Blocks that differ in y split the same rows.
struct ThreadGroups {
  /// The threads per group, and their stride in `threadIdx.x`. Both are powers of two.
  int64_t lanes, spacing;
  uint64_t* partials;
  /// For each `blockIdx.x`, how many blocks in y have finished. Zero between kernels.
  uint32_t* arrivals;
};

struct CopyArguments {
  const void* from;
  void* to;
  int64_t count, rank;
  /// Innermost first.
  int64_t sizes[kMaxAxes], from_strides[kMaxAxes], to_strides[kMaxAxes];
};

/// For `tensor.update_slice` with its bounds on the device.
struct UpdateArguments {
  const void *value, *starts, *ends;
  void* to;
  int64_t rank;
  Fault *bad_index, *bad_value;
  /// Innermost first.
  struct Axis {
    int64_t size, value_size;
    /// The index into `starts` and `ends`, or negative if the axis is not sliced.
    int64_t bound, step, is_indexed;
  } axes[kMaxAxes];
};

/// For ops on [outer, size, inner] that index the middle axis with `index_count` indices.
struct IndexArguments {
  const void *from, *indices;
  void* to;
  int64_t outer, size, inner, index_count;
  int64_t negative_wraps;
  /// Null if an out-of-range index is not an error.
  Fault* fault;
  /// For each coordinate, 1 + the position of the last index that names it.
  unsigned long long* last_writers;
  /// The bit pattern of 1 in the result's dtype.
  uint64_t one;
};

struct ArgReduceArguments {
  const void* from;
  int64_t* to;
  int64_t rows, size, inner;
  ThreadGroups thread_groups;
};

/// Output coordinate i reads at `(i + shift) * step - shift`, or at `i * step + shift` for nearest neighbour. An axis
/// with a negative step is not resized.
struct ResizeArguments {
  const void* from;
  void* to;
  int64_t count, rank, taps;
  double shift;
  /// Innermost first.
  int64_t from_sizes[kMaxAxes], to_sizes[kMaxAxes];
  double steps[kMaxAxes];
};

/// Images and filter are channels-last.
struct WindowArguments {
  const void *from, *filter;
  void* to;
  int64_t count, input_channels, output_channels, groups, counts_pads;
  struct Axis {
    int64_t input, output, kernel, stride, dilation, pad;
  } axes[kMaxSpatialAxes];
};

/// `forward` reads the input image. `backward` is the reversed window, and reads the output's gradient.
struct WindowGradientArguments {
  WindowArguments forward, backward;
  void* to;
  int64_t count;
};

/// Evaluates the condition of a branch or a loop on the device.
struct ConditionArguments {
  /// The result goes to a conditional node's `handle`, or without a graph to the host's `decision`.
  unsigned long long handle;
  int64_t* decision;
  /// Null means true.
  const uint8_t* condition;
  /// The trip counter; null for a branch. It is reset to `first_trip`, or incremented if that is negative.
  int64_t* trips;
  int64_t first_trip, max_trips;
  Fault* fault;
  const volatile int64_t* must_stop;
  int64_t copy_count;
  struct SmallCopy {
    const uint8_t* from;
    uint8_t* to;
    int64_t bytes;
  } copies[kMaxSmallCopies];
};
