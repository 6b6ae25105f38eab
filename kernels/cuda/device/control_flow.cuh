#ifdef __CUDACC__
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long handle, unsigned value);
#endif

FUNCTION bool may_make_trip(const SteerArguments& a) {
  // The flag is in the host's memory, and takes longer to read than a small trip does to run.
  constexpr int64_t kTripsPerLook = 64;
  const int64_t made = *a.trips = a.first_trip >= 0 ? a.first_trip : *a.trips + 1;
  if (made < a.most_trips && (made % kTripsPerLook != kTripsPerLook - 1 || !*a.must_stop)) return true;
  if (made >= a.most_trips) a.fault->size = 1;
  return false;
}

/// The condition may be a carry, and so is read before the copies are made.
template <bool kIsInGraph>
FUNCTION void steer(const SteerArguments& a) {
  if (threadIdx.x > 0) return;
  const bool holds = (!a.condition || *a.condition) && (!a.trips || may_make_trip(a));
#pragma unroll
  for (int i = 0; i < kMaxSmallCopies; ++i) {
    if (i >= a.copy_count) break;
    const SteerArguments::SmallCopy copy = a.copies[i];
    if (copy.bytes == sizeof(uint64_t)) {
      *reinterpret_cast<uint64_t*>(copy.to) = *reinterpret_cast<const uint64_t*>(copy.from);
    } else {
      for (int64_t byte = 0; byte < copy.bytes; ++byte) copy.to[byte] = copy.from[byte];
    }
  }
  if constexpr (kIsInGraph) {
    cudaGraphSetConditional(a.handle, holds);
  } else {
    *a.decision = holds;
  }
}

/// Keeps the GPU busy while the host queues work that is to be timed, so that the time leaves out the host's delays.
FUNCTION void hold_up(int64_t nanoseconds) {
#ifdef __CUDACC__
  __nanosleep(nanoseconds);
#endif
}
