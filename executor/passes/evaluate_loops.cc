#include "executor/passes/evaluate_loops.h"

#include <algorithm>
#include <unordered_map>

#include "dialects/tensor/tensor.h"
#include "dialects/tensor/transforms/trip_count.h"
#include "kernels/evaluate.h"
#include "pir/inference.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue {
namespace {

// For one loop with all that is in it. They bound the time that loading a model may take.
constexpr int64_t kMaxTrips = 1000, kMaxSteps = 10'000;
constexpr size_t kMaxBytes = size_t{4} << 20;

using Tensors = std::vector<Tensor>;

/// Fails on whatever it cannot or may not do.
class LoopEvaluator {
 public:
  explicit LoopEvaluator(const KernelRegistry& registry) : registry_(registry) {}

  Tensors run(const Operation& op) {
    if (++steps_ > kMaxSteps) fail("too many steps");
    Tensors operands = read(op.operands());
    if (op.has(Trait::Branch)) return run(op.region(is_true(operands[0]) ? 0 : 1));
    if (!op.has(Trait::Loop)) return compute(op, operands);
    for (; is_true(operands[0]); operands = run(op.region())) {
      if (++trips_ > kMaxTrips) fail("too many trips");
      for (const Value* argument : op.region().arguments()) known_[argument] = operands[argument->index() + 1];
    }
    return {operands.begin() + 1, operands.end()};
  }

 private:
  static bool is_true(const Tensor& condition) {
    if (condition.size() != 1) fail("a condition must be one bool");
    return condition.ints()[0] != 0;
  }

  Tensors read(const Values& values) const {
    Tensors tensors;
    for (const Value* value : values) {
      if (!value->constant() && !known_.contains(value)) fail("a weight is not at hand");
      tensors.push_back(value->constant() ? value->constant()->load() : known_.at(value));
    }
    return tensors;
  }

  Tensors run(const Block& block) {
    for (const Operation& op : block) {
      if (op.has(Trait::Constant | Trait::Terminator)) continue;
      const Tensors results = run(op);
      for (const Value* result : op.results()) known_[result] = results[result->index()];
    }
    return read(block.terminator().operands());
  }

  Tensors compute(const Operation& op, const Tensors& operands) {
    if (!can_evaluate(registry_, op)) fail("there is no kernel");
    std::vector<Facts> facts;
    for (const Tensor& operand : operands) facts.push_back(facts_of(operand));
    const Signature signature = {facts, infer(op, facts)};
    for (const Tensor& operand : operands) bytes_ += operand.byte_size();
    for (size_t i = 0; i < signature.outputs.size(); ++i) {
      bytes_ += checked_byte_size(signature.output_dtype(i), signature.output_shape(i));
    }
    if (bytes_ > kMaxBytes) fail("too many bytes");
    return evaluate(registry_, op, operands);
  }

  const KernelRegistry& registry_;
  std::unordered_map<const Value*, Tensor> known_;
  int64_t trips_ = 0, steps_ = 0;
  size_t bytes_ = 0;
};

std::optional<Tensors> try_to_evaluate(const Operation& loop, const KernelRegistry& registry) {
  if (has_effect(loop) || !std::ranges::all_of(values_read(loop), &Value::constant)) return std::nullopt;
  if (const auto count = tensor::trip_count(loop); count && count->constant() > kMaxTrips) return std::nullopt;
  try {
    return LoopEvaluator(registry).run(loop);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

void evaluate_loops(Program& program, const KernelRegistry& registry) {
  for (Operation* loop : ops_with(Trait::Loop, program.body())) {
    const auto results = try_to_evaluate(*loop, registry);
    if (!results) continue;
    Builder b(*loop);
    for (Value* result : loop->results()) {
      Value* constant = tensor::constant(b, (*results)[result->index()]);
      constant->set_name(result->name());
      result->replace_uses_with(constant);
    }
    loop->erase();
  }
}

}  // namespace pirogue
