// What the host passes to kernels, each of which takes one struct. Both sides compile this text, so it includes
// nothing. Every field has 8 bytes: structs are compared as words, and must have no padding.

constexpr int kBlockThreads = 256, kMaxAxes = 8, kMaxSpatialAxes = 3, kMaxSmallCopies = 16;

/// In the host's memory. A kernel fills it in when it finds that it cannot go on; `size` is zero until then.
struct Fault {
  int64_t index, size, number;
};

/// How the threads of a block divide into teams, one for each row. Where the grid has several blocks in y, they share
/// their rows.
struct Teams {
  /// The threads of a team, and how far apart they are. Both are powers of two.
  int64_t lanes, spacing;
  uint64_t* partials;
  /// For each block in x, how many in y are done. Zero between kernels.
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
    /// The place among the bounds, which is negative for an axis that is taken whole.
    int64_t bound, step, is_indexed;
  } axes[kMaxAxes];
};

/// For ops on [outer, size, inner], whose middle axis `picks` indices choose from.
struct IndexArguments {
  const void *from, *indices;
  void* to;
  int64_t outer, size, inner, picks;
  int64_t negative_wraps;
  /// Null where an index out of range is no error.
  Fault* fault;
  /// For each place, one more than the last pick of it.
  unsigned long long* winners;
  /// The bits of a one.
  uint64_t one;
};

struct ArgReduceArguments {
  const void* from;
  int64_t* to;
  int64_t rows, size, inner;
  Teams teams;
};

/// Place i of an axis reads at `(i + shift) * step - shift`, or for the nearest neighbour at `i * step + shift`. An
/// axis with a negative step is not resized.
struct ResizeArguments {
  const void* from;
  void* to;
  int64_t count, rank, taps;
  double shift;
  /// Innermost first.
  int64_t from_sizes[kMaxAxes], to_sizes[kMaxAxes];
  double steps[kMaxAxes];
};

/// With channels last, in the images and in the filter.
struct WindowArguments {
  const void *from, *filter;
  void* to;
  int64_t count, input_channels, output_channels, groups, counts_pads;
  struct Axis {
    int64_t input, output, kernel, stride, dilation, pad;
  } axes[kMaxSpatialAxes];
};

/// `forward` reads the image that the window slides over. `backward` is its reverse, and reads a gradient of the
/// result.
struct WindowGradientArguments {
  WindowArguments forward, backward;
  void* to;
  int64_t count;
};

/// Decides whether a branch is taken, or whether a loop makes another trip.
struct SteerArguments {
  /// Where the answer goes: to a conditional node, or if that cannot be had to the host.
  unsigned long long handle;
  int64_t* decision;
  /// Null holds.
  const uint8_t* condition;
  /// Null for a branch. `first_trip` starts the count, and a negative one goes on with it.
  int64_t* trips;
  int64_t first_trip, most_trips;
  Fault* fault;
  const volatile int64_t* must_stop;
  int64_t copy_count;
  struct SmallCopy {
    const uint8_t* from;
    uint8_t* to;
    int64_t bytes;
  } copies[kMaxSmallCopies];
};
