#ifdef __CUDACC__
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long handle, unsigned value);
#endif

FUNCTION bool may_make_trip(const ConditionArguments& a) {
  // Reading the stop flag from host memory takes longer than a small iteration, so poll it rarely.
  constexpr int64_t kPollInterval = 64;
  const int64_t made = *a.trips = a.first_trip >= 0 ? a.first_trip : *a.trips + 1;
  if (made < a.max_trips && (made % kPollInterval != kPollInterval - 1 || !*a.must_stop)) return true;
  if (made >= a.max_trips) a.fault->size = 1;
  return false;
}

/// The condition may be a loop-carried value, so read it before the copies overwrite it.
template <bool kIsInGraph>
FUNCTION void set_condition(const ConditionArguments& a) {
  if (threadIdx.x > 0) return;
  const bool holds = (!a.condition || *a.condition) && (!a.trips || may_make_trip(a));
#pragma unroll
  for (int i = 0; i < kMaxSmallCopies; ++i) {
    if (i >= a.copy_count) break;
    const ConditionArguments::SmallCopy copy = a.copies[i];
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

/// Stalls the stream while the host queues the work to be timed, so that timings exclude launch latency.
FUNCTION void delay_stream(int64_t nanoseconds) {
#ifdef __CUDACC__
  __nanosleep(nanoseconds);
#endif
}
