// Reductions over the threads that share a row. The order depends only on the grid, so results are deterministic.

class ThreadGroup {
 public:
  FUNCTION explicit ThreadGroup(const ThreadGroups& thread_groups)
      : groups_(thread_groups), lanes_(thread_groups.lanes), spacing_(thread_groups.spacing) {}

  FUNCTION int64_t row() const { return int64_t(blockIdx.x) * (kBlockThreads / lanes_) + row_in_block(); }
  /// This thread's index among the row's threads in its block.
  FUNCTION int64_t rank() const { return threadIdx.x / spacing_ % lanes_; }
  /// Its index among the row's threads in all blocks, and their number.
  FUNCTION int64_t lane() const { return blockIdx.y * lanes_ + rank(); }
  FUNCTION int64_t lanes() const { return gridDim.y * lanes_; }

  /// Gives every thread its row's total. If blocks share a row, only the last to arrive gets it; the others get false
  /// and must return. All threads of a block must call this.
  template <class T, class Combine>
  FUNCTION bool all_reduce(T& value, T identity, Combine combine) const {
    block_all_reduce(value, combine);
    if (gridDim.y == 1) return true;
    volatile uint64_t* partials = groups_.partials + row() * gridDim.y;
    if (rank() == 0) partials[blockIdx.y] = bits_of(value);
    __threadfence();
    __syncthreads();
    const bool is_last = threadIdx.x == 0 && atomicInc(groups_.arrivals + blockIdx.x, gridDim.y - 1) == gridDim.y - 1;
    if (!__syncthreads_or(is_last)) return false;
    __threadfence();
    value = identity;
    for (uint32_t part = rank(); part < gridDim.y; part += lanes_) value = combine(value, value_of<T>(partials[part]));
    block_all_reduce(value, combine);
    return true;
  }

 private:
  static constexpr uint32_t kWarpThreads = 32;

  template <class T>
  static FUNCTION uint64_t bits_of(T value) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    return bits;
  }
  template <class T>
  static FUNCTION T value_of(uint64_t bits) {
    T value;
    memcpy(&value, &bits, sizeof value);
    return value;
  }

  FUNCTION uint32_t row_in_block() const {
    return threadIdx.x % spacing_ + threadIdx.x / (spacing_ * lanes_) * spacing_;
  }

  /// Reads `value` from thread `threadIdx.x ^ distance`: by a shuffle within a warp, else through shared memory.
  template <class T>
  static FUNCTION T exchange(T value, uint32_t distance) {
    if (distance < kWarpThreads) {
      if (sizeof value > sizeof(uint32_t)) return value_of<T>(__shfl_xor_sync(~0u, bits_of(value), distance));
      return value_of<T>(__shfl_xor_sync(~0u, uint32_t(bits_of(value)), distance));
    }
    __shared__ T values[kBlockThreads];
    __syncthreads();
    values[threadIdx.x] = value;
    __syncthreads();
    return values[threadIdx.x ^ distance];
  }

  // Butterfly reduction. Both partners use the same operand order, so they agree on the sign of a zero.
  template <class T, class Combine>
  FUNCTION void block_all_reduce(T& value, Combine combine) const {
    for (uint32_t distance = spacing_ * lanes_ / 2; distance >= spacing_; distance /= 2) {
      const T other = exchange(value, distance);
      value = threadIdx.x & distance ? combine(other, value) : combine(value, other);
    }
  }

  ThreadGroups groups_;
  uint32_t lanes_, spacing_;
};
