#include "kernels/fused/cpu_loops.h"

#include <algorithm>

#include "dialects/tensor/slice_range.h"
#include "kernels/fused/sizes.h"
#include "kernels/partition.h"

namespace pirogue::fused {
namespace {

/// A run is interrupted only between parts, so a long kernel has more of them than threads.
constexpr int64_t kWorkPerPart = 1 << 29, kMaxPartsPerThread = 256;
/// A loop with so many chunks for each thread divides evenly enough.
constexpr int64_t kChunksPerThread = 8;

/// The work partition of a kernel, for one set of shapes.
class Parts {
 public:
  Parts(const CpuLoops& loops, const KnownFacts& facts, Addresses& addresses) : loops_(loops) {
    const Ints sizes = evaluate_sizes(loops.sizes, facts);
    const CpuSchedule& schedule = loops.code->schedule;
    const auto [shared_loop, count] = divide(sizes, product(facts.at(loops.largest).type.dims()).value() * loops.work);
    // Parts that one thread runs in turn share their local buffers.
    locals_.resize(std::min<int64_t>(count, ThreadLimit::current()));
    for (std::vector<Address>& own : locals_) {
      for (const auto& [length, element_size] : schedule.locals) {
        own.push_back(addresses.scratch(element_size * evaluate_count(length, sizes)));
      }
    }
    for (int64_t i = 0; i < count; ++i) {
      Part& part = parts_.emplace_back(Part{sizes});
      for (size_t loop = 0; loop < schedule.shared_loops.size(); ++loop) {
        part.sizes.insert(part.sizes.end(), {loop == shared_loop ? i : 0, loop == shared_loop ? count : 1});
      }
      for (const Value* tensor : loops.tensors) part.addresses.push_back(addresses.of(tensor));
      if (!loops.checks.empty()) part.addresses.push_back(addresses.scratch(sizeof(expr::Fault)));
      part.buffers.resize(part.addresses.size() + schedule.locals.size());
    }
  }

  void run(const Call& call) {
    const auto locate = [&](const Address& address) { return address.in_call(call); };
    const auto run_part = [&](int64_t worker, int64_t index) {
      Part& part = parts_[index];
      std::ranges::transform(locals_[worker], std::ranges::transform(part.addresses, part.buffers.begin(), locate).out,
                             locate);
      if (!loops_.checks.empty()) fault_of(part) = {};
      loops_.code->function(part.buffers.data(), part.sizes.data());
    };
    parts_.size() == 1 ? run_part(0, 0) : share_tasks(std::ssize(parts_), std::ssize(locals_), run_part);
    for (size_t i = 0; !loops_.checks.empty() && i < parts_.size(); ++i) {
      const expr::Fault fault = fault_of(parts_[i]);
      if (fault.size > 0) {
        about_op(*loops_.checks[fault.number], [&] { tensor::fail_index(fault.index, fault.size); });
      }
    }
  }

 private:
  /// One call of the generated function.
  struct Part {
    Ints sizes;
    std::vector<Address> addresses;
    std::vector<void*> buffers;
  };

  expr::Fault& fault_of(const Part& part) const {
    return *static_cast<expr::Fault*>(part.buffers[loops_.tensors.size()]);
  }

  /// Which loop is divided, and into how many parts: the outermost that is long enough, or else the longest.
  std::pair<size_t, int64_t> divide(const Ints& sizes, int64_t work) const {
    const int64_t threads = threads_for(work);
    const int64_t parts = threads * std::min(work / threads / kWorkPerPart + 1, kMaxPartsPerThread);
    const auto& shared = loops_.code->schedule.shared_loops;
    size_t chosen = 0;
    int64_t most = 1;
    for (size_t loop = 0; parts > 1 && loop < shared.size() && most < parts * kChunksPerThread; ++loop) {
      const int64_t chunks = divide_up(evaluate_count(shared[loop].end, sizes), shared[loop].span);
      if (chunks > most) std::tie(chosen, most) = std::pair(loop, chunks);
    }
    return {chosen, std::min(parts, most)};
  }

  const CpuLoops& loops_;
  std::vector<Part> parts_;
  /// For each thread.
  std::vector<std::vector<Address>> locals_;
};

}  // namespace

Piece piece_of(CpuLoops loops) {
  return [loops = std::move(loops)](const Signature& s, Addresses& addresses) -> Step {
    return [parts = Parts(loops, s.values, addresses)](const Call& call) mutable { parts.run(call); };
  };
}

}  // namespace pirogue::fused
