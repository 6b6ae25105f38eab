#include "kernels/mpi/dialect.h"
#include "kernels/mpi/host_bucket.h"
#include "kernels/mpi/job.h"
#include "kernels/mpi/local_gpu.h"
#include "kernels/mpi/ops.h"
#include "kernels/plugin.h"

namespace pirogue::mpi {
namespace {

Kernel compile_rank(const Site&) {
  return [](const Signature&) {
    return Launch{.run = [](const Call& call) { *static_cast<int64_t*>(call.outputs[0]) = Job::get().rank(); }};
  };
}

}  // namespace
}  // namespace pirogue::mpi

void pirogue_register(pirogue::Context& context, pirogue::KernelRegistry& registry) {
  using namespace pirogue;
  if (registry.device() && registry.device()->name() == "cuda") mpi::take_local_gpu();
  context.add(mpi::dialect());
  registry.add({.name = "mpi", .priority = 1, .kernels = mpi::bucket_kernels<mpi::HostBucket>()});
  registry.add("mpi", {mpi::kRankOp, {DType::I64}, mpi::compile_rank});
}

pirogue::Ranks* pirogue_ranks() { return &pirogue::mpi::Job::get(); }
