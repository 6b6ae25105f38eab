#pragma once

#include <future>

#include "kernels/mpi/ops.h"
#include "kernels/registry.h"

namespace pirogue::mpi {

/// What a `ranks.start` and its `ranks.wait` share: the gradients, end to end, in memory that is no frame's. So a call
/// that fails between the two takes nothing from under the exchange. Calls take turns, since the program has state.
class Bucket {
 public:
  Bucket() = default;
  Bucket(const Bucket&) = delete;
  Bucket& operator=(const Bucket&) = delete;
  virtual ~Bucket() = default;

  void start(const Signature& signature, const Call& call);
  void wait(const Signature& signature, const Call& call);

  /// Its place among the program's buckets, by which ranks see that they are in step.
  int number = 0;

 protected:
  /// Takes a copy of the inputs, which have `counts` elements, and gives what averages it on the job's thread.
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
