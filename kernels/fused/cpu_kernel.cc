#include "kernels/fused/cpu_kernel.h"

#include <algorithm>

#include "dialects/expr/expr.h"
#include "dialects/expr/ops.h"
#include "dialects/tensor/slice_range.h"
#include "kernels/fused/cpu_schedule.h"
#include "kernels/fused/fused_kernel.h"
#include "kernels/partition.h"
#include "pir/printer.h"
#include "pir/walk.h"
#include "support/shared_by_key.h"

namespace pirogue::fused {
namespace {

/// A run is interrupted only between parts, so a long kernel has more of them than threads.
constexpr int64_t kWorkPerPart = 1 << 29, kMaxPartsPerThread = 256;
/// A loop with so many chunks for each thread divides evenly enough.
constexpr int64_t kChunksPerThread = 8;

/// What all fusions with the same loops share.
struct Scheduled {
  /// The bytes of an element, and the count, of each local buffer.
  std::vector<std::pair<size_t, Count>> locals;
  std::vector<Count> chunks;
  LoopFunction function;
};

std::shared_ptr<const Scheduled> schedule(expr::LoopKernel& kernel, int64_t vector_bytes, LoopCompiler compile) {
  static SharedByKey<Scheduled> alive;
  const std::string key = fmt::format("{} {} {} {} {}", reinterpret_cast<void*>(compile), vector_bytes,
                                      kernel.nest.size(), kernel.sizes.size(), print_structure(kernel.program.body()));
  return alive.find_or(key, [&] {
    auto scheduled = std::make_shared<Scheduled>();
    scheduled->chunks = schedule_for_cpu(kernel, vector_bytes);
    for (const Operation& op : kernel.program.body()) {
      if (op.is(expr::kAllocOp)) scheduled->locals.emplace_back(size_of(op.result()->dtype()), count_of(op.operand(0)));
    }
    scheduled->function = compile(kernel.program);
    return scheduled;
  });
}

/// One fusion, compiled for one specialisation.
struct Code {
  std::vector<const Value*> tensors;
  std::vector<const Operation*> checks;
  std::vector<expr::LoopKernel::Size> sizes;
  /// A tensor with the shape of the iteration space, and the operations for each of its elements.
  const Value* largest = nullptr;
  int64_t work = 0;
  std::shared_ptr<const Scheduled> loops;
};

Code compile_code(const expr::Fusion& fusion, const expr::SpecializationOf& specialization_of, int64_t vector_bytes,
                  LoopCompiler compile) {
  const auto context = loop_context();
  expr::LoopKernel kernel = expr::to_loops(fusion, specialization_of, *context);
  Code code = {kernel.tensors, kernel.checks, kernel.sizes};
  code.largest = fusion.ops.back()->result();
  for (const Operation* op : fusion.ops) {
    if (op->has(Trait::Reduces) && expr::ones_of(specialization_of(op->operand(0))) == fusion.domain) {
      code.largest = op->operand(0);
    }
  }
  walk(kernel.program.body(), [&](const Operation& op) {
    constexpr int64_t kAccessWork = 4, kFunctionWork = 16;
    const expr::Meaning* meaning = expr::meaning_of(op);
    if (op.parent()) {
      code.work += op.has(Trait::Effect) ? kAccessWork : meaning && meaning->is_in_libm ? kFunctionWork : 1;
    }
  });
  code.loops = schedule(kernel, vector_bytes, compile);
  return code;
}

/// The work partition of a kernel, for one set of shapes.
class Parts {
 public:
  Parts(const Code& code, const KnownFacts& facts, Addresses& addresses) : code_(code) {
    Ints sizes;
    for (const auto& size : code.sizes) sizes.push_back(size.compute(facts));
    const auto [shared_loop, count] = divide(sizes, product(facts.at(code.largest).type.dims()).value() * code.work);
    // Parts that one thread runs in turn share their local buffers.
    locals_.resize(std::min<int64_t>(count, ThreadLimit::current()));
    for (std::vector<Address>& own : locals_) {
      for (const auto& [bytes, length] : code.loops->locals) own.push_back(addresses.scratch(bytes * length(sizes)));
    }
    for (int64_t i = 0; i < count; ++i) {
      Part& part = parts_.emplace_back(Part{sizes});
      for (size_t loop = 0; loop < code.loops->chunks.size(); ++loop) {
        part.sizes.insert(part.sizes.end(), {loop == shared_loop ? i : 0, loop == shared_loop ? count : 1});
      }
      for (const Value* tensor : code.tensors) part.addresses.push_back(addresses.of(tensor));
      if (!code.checks.empty()) part.addresses.push_back(addresses.scratch(sizeof(expr::Fault)));
      part.buffers.resize(part.addresses.size() + code.loops->locals.size());
    }
  }

  void run(const Call& call) {
    const auto locate = [&](const Address& address) { return address.in_call(call); };
    const auto run_part = [&](int64_t worker, int64_t index) {
      Part& part = parts_[index];
      std::ranges::transform(locals_[worker], std::ranges::transform(part.addresses, part.buffers.begin(), locate).out,
                             locate);
      if (!code_.checks.empty()) fault_of(part) = {};
      code_.loops->function(part.buffers.data(), part.sizes.data());
    };
    parts_.size() == 1 ? run_part(0, 0) : share_tasks(std::ssize(parts_), std::ssize(locals_), run_part);
    for (size_t i = 0; !code_.checks.empty() && i < parts_.size(); ++i) {
      const expr::Fault fault = fault_of(parts_[i]);
      if (fault.size > 0) {
        about_op(*code_.checks[fault.number], [&] { tensor::fail_index(fault.index, fault.size); });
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
    return *static_cast<expr::Fault*>(part.buffers[code_.tensors.size()]);
  }

  /// Which loop is divided, and into how many parts: the outermost that is long enough, or else the longest.
  std::pair<size_t, int64_t> divide(const Ints& sizes, int64_t work) const {
    const int64_t threads = threads_for(work);
    const int64_t parts = threads * std::min(work / threads / kWorkPerPart + 1, kMaxPartsPerThread);
    size_t chosen = 0;
    int64_t most = 1;
    for (size_t loop = 0; parts > 1 && loop < code_.loops->chunks.size() && most < parts * kChunksPerThread; ++loop) {
      if (const int64_t chunks = code_.loops->chunks[loop](sizes); chunks > most) {
        std::tie(chosen, most) = std::pair(loop, chunks);
      }
    }
    return {chosen, std::min(parts, most)};
  }

  const Code& code_;
  std::vector<Part> parts_;
  /// For each thread.
  std::vector<std::vector<Address>> locals_;
};

}  // namespace

Kernel compile_for_cpu(const Site& site, int64_t vector_bytes, LoopCompiler compile) {
  return compile_fusion(
      site, [=](const expr::Fusion& fusion, const expr::SpecializationOf& specialization_of) -> Piece {
        return [code = compile_code(fusion, specialization_of, vector_bytes, compile)](const Signature& s,
                                                                                       Addresses& addresses) {
          return [parts = Parts(code, s.values, addresses)](const Call& call) mutable { parts.run(call); };
        };
      });
}

}  // namespace pirogue::fused
