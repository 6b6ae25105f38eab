#pragma once

#include <future>

#include "kernels/mpi/ops.h"
#include "kernels/registry.h"

namespace pirogue::mpi {

/// The gradients between a `ranks.start` and its `ranks.wait`, concatenated. The bucket owns that memory, so a call
/// that fails in between frees nothing that the all-reduce uses. Calls are serialised, since the program has state.
class Bucket {
 public:
  Bucket() = default;
  Bucket(const Bucket&) = delete;
  Bucket& operator=(const Bucket&) = delete;
  virtual ~Bucket() = default;

  void start(const Signature& signature, const Call& call);
  void wait(const Signature& signature, const Call& call);

  /// Its index among the program's buckets. Ranks compare it to check that they are in step.
  int number = 0;

 protected:
  /// Copies the inputs, which have `counts` elements, and returns the all-reduce to run on the communication thread.
  virtual std::function<void()> pack(Stream* stream, DType dtype, const Ints& counts, const Call& call) = 0;
  virtual void unpack(Stream* stream, DType dtype, const Ints& counts, const Call& call) = 0;

 private:
  std::future<void> exchange_;
  DType dtype_ = DType::F32;
  Ints counts_;
};

using MakeBucket = std::shared_ptr<Bucket> (*)();
Kernel compile_start(const Site& site, MakeBucket make);
Kernel compile_wait(const Site& site, MakeBucket make);

/// The kernels of both ops, for a back end whose buckets are of this class.
template <class OwnBucket>
std::vector<KernelDef> bucket_kernels() {
  static constexpr MakeBucket kMake = []() -> std::shared_ptr<Bucket> { return std::make_shared<OwnBucket>(); };
  const std::vector<DType> floats = {DType::F16, DType::BF16, DType::F32, DType::F64};
  return {{kStartOp, floats, [](const Site& site) { return compile_start(site, kMake); }},
          {kWaitOp, floats, [](const Site& site) { return compile_wait(site, kMake); }}};
}

}  // namespace pirogue::mpi
