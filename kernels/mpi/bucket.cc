#include "kernels/mpi/bucket.h"

#include <algorithm>
#include <numeric>

#include "dialects/kernel/kernel.h"
#include "dialects/kernel/ops.h"
#include "kernels/mpi/job.h"
#include "kernels/mpi/ops.h"

namespace pirogue::mpi {
namespace {

Ints counts_of(const std::vector<Facts>& tensors) {
  Ints counts;
  for (const Facts& tensor : tensors) counts.push_back(element_count(*tensor.type.static_shape()));
  return counts;
}

bool is_start(const Operation& call) { return call.is(kernel::kCallOp) && kernel::ops_of(call).front()->is(kStartOp); }

/// Returns the one bucket that a `ranks.start` and its `ranks.wait` share.
std::shared_ptr<Bucket> bucket_of(const Operation& start, MakeBucket make) {
  static std::mutex mutex;
  static std::map<std::pair<const Operation*, MakeBucket>, std::weak_ptr<Bucket>> buckets;
  const std::scoped_lock lock(mutex);
  std::erase_if(buckets, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Bucket>& known = buckets[{&start, make}];
  std::shared_ptr<Bucket> bucket = known.lock();
  if (bucket) return bucket;
  known = bucket = make();
  for (const Operation* op = start.previous(); op; op = op->previous()) bucket->number += is_start(*op);
  return bucket;
}

Kernel kernel_of(std::shared_ptr<Bucket> bucket, void (Bucket::*step)(const Signature&, const Call&)) {
  return [bucket = std::move(bucket), step](const Signature& signature) {
    return Launch{.run = [bucket, step, signature](const Call& call) { (*bucket.*step)(signature, call); }};
  };
}

}  // namespace

void Bucket::start(const Signature& signature, const Call& call) {
  // Drain the exchange of a call that failed before its wait.
  if (exchange_.valid()) exchange_.get();
  dtype_ = signature.input_dtype(0);
  counts_ = counts_of(signature.inputs);
  const std::string purpose =
      fmt::format("average bucket {}, {} elements of {}", number, std::reduce(counts_.begin(), counts_.end()), dtype_);
  exchange_ = Job::get().start(purpose, pack(signature.stream, dtype_, counts_, call));
}

void Bucket::wait(const Signature& signature, const Call& call) {
  if (!exchange_.valid() || signature.output_dtype() != dtype_ || counts_of(signature.outputs) != counts_) {
    fail("no exchange of such gradients has been started");
  }
  exchange_.get();
  unpack(signature.stream, dtype_, counts_, call);
}

Kernel compile_start(const Site& site, MakeBucket make) {
  return kernel_of(bucket_of(*site.root().parent(), make), &Bucket::start);
}

Kernel compile_wait(const Site& site, MakeBucket make) {
  const Operation* call = site.inputs[0]->producer();
  if (!call || !is_start(*call)) fail("operand 0 must be the result of a ranks.start");
  return kernel_of(bucket_of(*call, make), &Bucket::wait);
}

}  // namespace pirogue::mpi
