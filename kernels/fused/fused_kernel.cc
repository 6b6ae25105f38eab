#include "kernels/fused/fused_kernel.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "dialects/expr/expr.h"
#include "dialects/tensor/slice_range.h"
#include "kernels/fused/cpu_schedule.h"
#include "kernels/threads.h"
#include "pir/walk.h"

namespace pirogue::fused {
namespace {

/// Scalar operations that are worth handing to another thread.
constexpr int64_t kWorkPerThread = 1 << 17;
/// A loop with so many shares for each thread divides evenly enough.
constexpr int64_t kSharesPerThread = 8;

/// One fusion, compiled for one set of forms.
struct Piece {
  std::vector<const Value*> tensors;
  std::vector<const Operation*> checks;
  std::vector<expr::LoopKernel::Size> sizes;
  /// The bytes of an element, and the count, of each local buffer.
  std::vector<std::pair<size_t, Count>> locals;
  std::vector<Count> shares;
  /// A tensor that the loops run over, and the operations for each of its elements.
  const Value* largest = nullptr;
  int64_t work = 0;
  LoopFunction function;
};
using Pieces = std::vector<Piece>;

Piece compile_piece(const expr::Fusion& fusion, const expr::FormOf& form_of, int64_t vector_bytes,
                    LoopCompiler compile) {
  const auto context = loop_context();
  expr::LoopKernel kernel = expr::to_loops(fusion, form_of, *context);
  Piece piece = {kernel.tensors, kernel.checks, kernel.sizes};
  piece.largest = fusion.ops.back()->result();
  for (const Operation* op : fusion.ops) {
    if (op->has(Trait::Reduces) && expr::ones_of(form_of(op->operand(0))) == fusion.domain) {
      piece.largest = op->operand(0);
    }
  }
  walk(kernel.program.body(), [&](const Operation& op) {
    constexpr int64_t kAccessWork = 4, kFunctionWork = 16;
    const expr::Meaning* meaning = expr::meaning_of(op);
    if (op.parent()) {
      piece.work += op.has(Trait::Effect) ? kAccessWork : meaning && meaning->is_in_libm ? kFunctionWork : 1;
    }
  });
  piece.shares = schedule_for_cpu(kernel, vector_bytes);
  for (const Operation& op : kernel.program.body()) {
    if (op.is("expr.alloc")) piece.locals.emplace_back(size_of(op.result()->dtype()), count_of(op.operand(0)));
  }
  piece.function = compile(kernel.program);
  return piece;
}

/// Where a buffer is in a call.
struct Address {
  enum class In : uint8_t { Inputs, Outputs, Scratch } in;
  /// For scratch memory, in bytes.
  size_t index;

  void* in_call(const Call& call) const {
    if (in == In::Scratch) return static_cast<std::byte*>(call.scratch) + index;
    return in == In::Inputs ? const_cast<void*>(call.inputs[index]) : call.outputs[index];
  }
};

/// Gives each tensor of a site its address, and hands out scratch memory.
class Addresses {
 public:
  Addresses(const Site& site, const KnownFacts& facts) : facts_(facts) {
    for (size_t i = 0; i < site.inputs.size(); ++i) known_.insert({site.inputs[i], {Address::In::Inputs, i}});
    for (size_t i = 0; i < site.outputs.size(); ++i) known_.insert({site.outputs[i], {Address::In::Outputs, i}});
  }

  Address of(const Value* tensor) {
    if (!known_.contains(tensor)) {
      known_.insert(
          {tensor, scratch(checked_byte_size(tensor->dtype(), facts_.at(tensor).type.static_shape().value()))});
    }
    return known_.at(tensor);
  }

  Address scratch(size_t bytes) {
    return {Address::In::Scratch, std::exchange(scratch_bytes_, scratch_bytes_ + whole_cache_lines(bytes))};
  }
  size_t scratch_bytes() const { return scratch_bytes_; }

 private:
  const KnownFacts& facts_;
  std::unordered_map<const Value*, Address> known_;
  size_t scratch_bytes_ = 0;
};

/// A piece made ready for one set of shapes.
class Step {
 public:
  Step(const Piece& piece, const KnownFacts& facts, Addresses& addresses) : piece_(piece) {
    Ints sizes;
    for (const auto& size : piece.sizes) sizes.push_back(size.compute(facts));
    const auto [shared_loop, count] = divide(sizes, product(facts.at(piece.largest).type.dims()).value() * piece.work);
    for (int64_t i = 0; i < count; ++i) {
      Part& part = parts_.emplace_back(Part{sizes});
      for (size_t loop = 0; loop < piece.shares.size(); ++loop) {
        part.sizes.insert(part.sizes.end(), {loop == shared_loop ? i : 0, loop == shared_loop ? count : 1});
      }
      for (const Value* tensor : piece.tensors) part.addresses.push_back(addresses.of(tensor));
      if (!piece.checks.empty()) part.addresses.push_back(addresses.scratch(sizeof(expr::Fault)));
      for (const auto& [bytes, length] : piece.locals) {
        part.addresses.push_back(addresses.scratch(bytes * length(sizes)));
      }
      part.buffers.resize(part.addresses.size());
    }
  }

  void run(const Call& call) {
    for (Part& part : parts_) {
      std::ranges::transform(part.addresses, part.buffers.begin(),
                             [&](const Address& address) { return address.in_call(call); });
      if (!piece_.checks.empty()) fault_of(part) = {};
    }
    parallel_for(std::ssize(parts_), 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) piece_.function(parts_[i].buffers.data(), parts_[i].sizes.data());
    });
    for (size_t i = 0; !piece_.checks.empty() && i < parts_.size(); ++i) {
      const expr::Fault fault = fault_of(parts_[i]);
      if (fault.size > 0) {
        about_op(*piece_.checks[fault.number], [&] { tensor::checked_index(fault.index, fault.size, false); });
      }
    }
  }

 private:
  /// One thread's call.
  struct Part {
    Ints sizes;
    std::vector<Address> addresses;
    std::vector<void*> buffers;
  };

  expr::Fault& fault_of(const Part& part) const {
    return *static_cast<expr::Fault*>(part.buffers[piece_.tensors.size()]);
  }

  /// Which loop the threads share, and how many do: the outermost that is long enough, or else the longest.
  std::pair<size_t, int64_t> divide(const Ints& sizes, int64_t work) const {
    const int64_t threads = std::min<int64_t>(ThreadLimit::current(), work / kWorkPerThread);
    size_t chosen = 0;
    int64_t most = 1;
    for (size_t loop = 0; threads > 1 && loop < piece_.shares.size() && most < threads * kSharesPerThread; ++loop) {
      if (const int64_t shares = piece_.shares[loop](sizes); shares > most) {
        std::tie(chosen, most) = std::pair(loop, shares);
      }
    }
    return {chosen, std::clamp<int64_t>(threads, 1, most)};
  }

  const Piece& piece_;
  std::vector<Part> parts_;
};

class FusedKernel {
 public:
  FusedKernel(Site site, int64_t vector_bytes, LoopCompiler compile)
      : site_(std::move(site)), vector_bytes_(vector_bytes), compile_(compile) {}

  Launch prepare(const Signature& signature) {
    const auto pieces = pieces_for(signature.values);
    if (!pieces) return {};
    Addresses addresses(site_, signature.values);
    std::vector<Step> steps;
    for (const Piece& piece : *pieces) steps.emplace_back(piece, signature.values, addresses);
    const auto run = [pieces, steps](const Call& call) mutable {
      for (Step& step : steps) step.run(call);
    };
    return {run, addresses.scratch_bytes()};
  }

 private:
  /// Null if a tensor is empty.
  std::shared_ptr<const Pieces> pieces_for(const KnownFacts& facts) {
    const expr::FormOf form_of = [&](const Value* value) { return expr::form_of(facts.at(value).type); };
    std::vector<expr::Form> forms;
    for (const Operation* op : site_.ops) {
      for (size_t i = 0; i <= op->operands().size(); ++i) {
        if (op->def().is_size_operand(i)) continue;
        const Value* value = i < op->operands().size() ? op->operand(i) : op->result();
        if (product(facts.at(value).type.dims()) == 0) return nullptr;
        forms.push_back(form_of(value));
      }
    }
    const std::scoped_lock lock(mutex_);
    if (const auto found = compiled_.find(forms); found != compiled_.end()) return found->second;
    Pieces pieces;
    for (const expr::Fusion& fusion : expr::find_fusions(site_.ops, form_of)) {
      pieces.push_back(compile_piece(fusion, form_of, vector_bytes_, compile_));
    }
    return compiled_[forms] = std::make_shared<Pieces>(std::move(pieces));
  }

  Site site_;
  int64_t vector_bytes_;
  LoopCompiler compile_;
  std::mutex mutex_;
  std::map<std::vector<expr::Form>, std::shared_ptr<const Pieces>> compiled_;
};

}  // namespace

Kernel compile_fusion(const Site& site, int64_t vector_bytes, LoopCompiler compile) {
  return [kernel = std::make_shared<FusedKernel>(site, vector_bytes, compile)](const Signature& signature) {
    return kernel->prepare(signature);
  };
}

std::unique_ptr<Context> loop_context() {
  auto context = std::make_unique<Context>();
  context->add(expr::dialect());
  return context;
}

void for_each_loop_kernel(const Program& program,
                          const std::function<void(const std::string&, const Operation&, expr::LoopKernel&)>& visit) {
  const auto context = loop_context();
  const auto has_rank = [](const Operation* op) { return op->result()->type().has_rank(); };
  size_t count = 0;
  walk(program.body(), [&](const Operation& call) {
    if (!call.is("kernel.call") || call.attr("op").as_string() != kFusion) return;
    const Site site = site_of(call);
    if (!std::ranges::all_of(site.ops, has_rank)) return;
    for (const expr::Fusion& fusion : expr::find_fusions(site.ops, expr::stated_form)) {
      expr::LoopKernel kernel = expr::to_loops(fusion, expr::stated_form, *context);
      visit(fmt::format("kernel_{}", count++), call, kernel);
    }
  });
}

}  // namespace pirogue::fused
