#include "pir/inference.h"

#include <unordered_set>

namespace pirogue {
namespace {

bool tracks_elements(const Type& type) {
  if (!type.has_rank() || type.rank() > 1 || (type.dtype() != DType::I32 && type.dtype() != DType::I64)) return false;
  const Dim count = product(type.dims());
  return count.is_constant() && count.value() <= kMaxTrackedElements;
}

/// Sweeps the whole program until no loop argument changes, which takes polynomial time however loops nest.
class TypeSolver {
 public:
  std::optional<InferenceFailure> solve(Block& block) {
    do {
      again_ = false;
      first_error_.reset();
      sweep(block);
    } while (again_);
    return first_error_;
  }

 private:
  void sweep(Block& block) {
    for (Operation& op : block) {
      if (op.has(Trait::Loop)) enter_loop(op);
      for (const auto& region : op.regions()) sweep(*region);
      if (op.has(Trait::Loop)) again_ |= widen_arguments(op, op.region().terminator());
      update_results(op);
    }
  }

  void enter_loop(Operation& loop) {
    if (entered_.insert(&loop).second) {
      for (Value* argument : loop.region().arguments()) argument->set_facts({});
    }
    widen_arguments(loop, loop);
  }

  /// Widens the loop's arguments to hold the carried operands of `source`.
  static bool widen_arguments(const Operation& loop, const Operation& source) {
    bool changed = false;
    for (Value* argument : loop.region().arguments()) {
      const auto common = common_type(argument->type(), source.operand(argument->index() + 1)->type());
      if (!common || *common == argument->type()) continue;
      argument->set_facts({*common});
      changed = true;
    }
    return changed;
  }

  // An error counts only in the last sweep: until then it may come from a type that is still too narrow.
  void update_results(Operation& op) {
    std::vector<Facts> results(op.results().size());
    for (Value* result : op.results()) result->set_facts({});
    try {
      results = infer(op);
      if (results.size() != op.results().size()) fail("gives {} results, not {}", results.size(), op.results().size());
    } catch (const Error& error) {
      if (!first_error_) first_error_ = {&op, fmt::format("{}: {}", op.describe(), error.what())};
      results.assign(op.results().size(), {});
    }
    for (Value* result : op.results()) result->set_facts(std::move(results[result->index()]));
  }

  std::unordered_set<const Operation*> entered_;
  std::optional<InferenceFailure> first_error_;
  bool again_ = false;
};

}  // namespace

Facts facts_of(const Weight& weight) {
  Facts facts{Type::of(weight)};
  if (weight.has_data() && tracks_elements(facts.type)) {
    const Ints elements = weight.ints();
    facts.elements.emplace(elements.begin(), elements.end());
  }
  return facts;
}

const Type& Inference::tensor(size_t index) const {
  const Type& type = operands_[index].type;
  if (type.is_none()) fail("reads a value that is never set");
  if (!type.is_tensor()) fail("operand {} must be a tensor, found {}", index, type);
  return type;
}

std::optional<Dims> Inference::sizes(size_t index) const {
  const Type& type = tensor(index);
  if ((type.dtype() != DType::I32 && type.dtype() != DType::I64) || (type.has_rank() && type.rank() > 1)) {
    fail("operand {} must be a list of i32 or i64 sizes, found {}", index, type);
  }
  if (operands_[index].elements) return operands_[index].elements;
  const auto shape = type.static_shape();
  if (!shape) return std::nullopt;
  if (!tracks_elements(type)) fail("operand {} holds too many sizes: {}", index, type);
  return Dims(element_count(*shape), Dim::unknown());
}

void Inference::add_result(Type type, std::optional<Dims> elements) {
  if (elements && !tracks_elements(type)) elements.reset();
  if (elements) {
    for (Dim& element : *elements) {
      if (element.is_constant()) element = wrap_to(type.dtype(), element.value());
    }
  }
  results_.push_back({std::move(type), std::move(elements)});
}

std::vector<Facts> infer(const Operation& op, std::span<const Facts> operands) {
  Inference inference(op, operands);
  if (op.def().infer) op.def().infer(inference);
  return inference.take_results();
}

std::vector<Facts> infer(const Operation& op) {
  std::vector<Facts> operands;
  operands.reserve(op.operands().size());
  for (const Value* operand : op.operands()) operands.push_back(operand->facts());
  return infer(op, operands);
}

std::optional<InferenceFailure> try_infer_types(Block& block) { return TypeSolver().solve(block); }

void infer_types(Block& block) {
  if (const auto failure = try_infer_types(block)) throw Error(failure->message);
}

}  // namespace pirogue
