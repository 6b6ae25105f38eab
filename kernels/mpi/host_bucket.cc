#include "kernels/mpi/host_bucket.h"

#include <numeric>

#include "kernels/mpi/job.h"
#include "support/halves.h"
#include "support/threads.h"

namespace pirogue::mpi {
namespace {

constexpr int64_t kGrain = 1 << 16;

template <class Real>
void scale(const void* from, int64_t count, double factor, void* to) {
  parallel_for(count, kGrain, [=, factor = static_cast<Real>(factor)](int64_t begin, int64_t end) {
#pragma omp simd
    for (int64_t i = begin; i < end; ++i) static_cast<Real*>(to)[i] = static_cast<const Real*>(from)[i] * factor;
  });
}

void scale(DType dtype, const void* from, int64_t count, double factor, void* to) {
  dtype == DType::F64 ? scale<double>(from, count, factor, to) : scale<float>(from, count, factor, to);
}

}  // namespace

std::function<void()> HostBucket::pack(Stream*, DType dtype, const Ints& counts, const Call& call) {
  const int64_t total = std::reduce(counts.begin(), counts.end());
  if (!elements_.has_data() || elements_.size() != total) elements_ = Tensor(wide(dtype), {total});
  std::byte* to = elements_.data();
  for (size_t i = 0; i < counts.size(); ++i) {
    if (is_half(dtype)) widen_halves(dtype, call.inputs[i], counts[i], reinterpret_cast<float*>(to));
    scale(wide(dtype), is_half(dtype) ? to : call.inputs[i], counts[i], 1.0 / Job::get().size(), to);
    to += counts[i] * size_of(wide(dtype));
  }
  return [elements = elements_] { Job::get().sum(elements); };
}

void HostBucket::unpack(Stream*, DType dtype, const Ints& counts, const Call& call) {
  const std::byte* from = elements_.data();
  for (size_t i = 0; i < counts.size(); ++i) {
    is_half(dtype) ? narrow_floats(dtype, reinterpret_cast<const float*>(from), counts[i], call.outputs[i])
                   : scale(dtype, from, counts[i], 1, call.outputs[i]);
    from += counts[i] * size_of(wide(dtype));
  }
}

}  // namespace pirogue::mpi
