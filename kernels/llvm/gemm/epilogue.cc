#include "kernels/llvm/gemm/epilogue.h"

#include <algorithm>
#include <unordered_map>

#include "dialects/expr/ops.h"
#include "dialects/expr/transforms/legalize.h"
#include "dialects/tensor/channels.h"
#include "dialects/tensor/ops.h"
#include "pir/printer.h"
#include "support/shared_by_key.h"

namespace pirogue::jit {
namespace {

/// Enough for a GELU that is spelt out, after a bias and before a residual.
constexpr size_t kMaxEpilogueOps = 14;

using Ops = std::vector<Operation*>;

bool is_among(const Ops& ops, const Operation* op) { return std::ranges::count(ops, op) > 0; }

/// The first op that reads any of `ops` and is none of them. Null if there is none, or if one is in another block.
Operation* next_reader(const Ops& ops) {
  Operation* next = nullptr;
  for (const Operation* op : ops) {
    for (const Use& use : op->result()->uses()) {
      if (&use.user->block() != &op->block()) return nullptr;
      if (!is_among(ops, use.user) && (!next || use.user->is_before(*next))) next = use.user;
    }
  }
  return next;
}

bool gives_one_result(const Ops& ops) {
  return std::all_of(ops.begin(), ops.end() - 1, [&](const Operation* op) {
    return std::ranges::all_of(op->result()->uses(), [&](const Use& use) { return is_among(ops, use.user); });
  });
}

/// Whether `value` is a list with a number for each of the last axis of the layer's result, which is not such a list.
bool is_per_channel_variable(const Value* value, const Operation& layer) {
  const auto channels = tensor::channels_of(layer);
  return channels && channels->axis == -1 && !value->constant() && layer.result()->type().rank() > 1 &&
         value->type() == Type::tensor(DType::F32, {channels->count});
}

/// The comparison that only `op` reads, if that is a `select` and it comes after `last`. The gradient of a ReLU is
/// such.
Operation* own_condition(const Operation& op, const Operation& last) {
  Operation* test = op.is(tensor::kSelectOp) && op.operand(0)->sole_user() ? op.operand(0)->producer() : nullptr;
  return test && test->def().formula && &test->block() == &last.block() && last.is_before(*test) ? test : nullptr;
}

}  // namespace

Ops Epilogue::claim(Operation& layer, size_t most_residuals, bool takes_variables) {
  const Type& type = layer.result()->type();
  Ops ops = {&layer}, claimed = ops;
  size_t residuals = 0;
  const auto fits = [&](const Value* operand) {
    if (is_among(ops, operand->producer())) return true;
    if (operand->dtype() != type.dtype()) return false;
    return tensor::is_per_channel_constant(operand, layer) ||
           (takes_variables && is_per_channel_variable(operand, layer)) ||
           (provably_same_shape(operand->type(), type) && ++residuals <= most_residuals);
  };
  while (ops.size() <= kMaxEpilogueOps) {
    Operation* next = next_reader(ops);
    if (Operation* test = next && takes_variables ? own_condition(*next, *ops.back()) : nullptr) {
      if (!std::ranges::all_of(test->operands(), fits)) break;
      ops.push_back(test);
    }
    if (!next || !next->def().formula || next->result()->dtype() != type.dtype() ||
        !std::ranges::all_of(next->operands(), fits)) {
      break;
    }
    ops.push_back(next);
    if (gives_one_result(ops)) claimed = ops;
  }
  return claimed;
}

const Epilogue& Epilogue::none() {
  static const Epilogue epilogue(false);
  return epilogue;
}

const Epilogue& Epilogue::adding() {
  static const Epilogue epilogue(true);
  return epilogue;
}

Epilogue::Epilogue(bool adds) : residuals_(adds) {
  const auto formula = std::make_shared<Formula>();
  Block& body = formula->program.body();
  const auto argument = [&] { return body.add_argument(Type::scalar(DType::F32)); };
  Builder b(body);
  Value* sum = argument();
  b.create(expr::kYieldOp, {adds ? b(expr::kAddOp, {sum, argument()}) : sum});
  formula->key = adds ? "adding" : "";
  formula_ = formula;
}

Epilogue::Epilogue(const Site& site, const Operation& layer) : dtype_(layer.result()->dtype()) {
  auto formula = std::make_shared<Formula>();
  Block& body = formula->program.body();
  const auto argument = [&] { return body.add_argument(Type::scalar(DType::F32)); };
  const auto place_of = [&](const Value* input) { return std::ranges::find(site.inputs, input) - site.inputs.begin(); };
  const auto first = std::ranges::find(site.ops, &layer) + 1;
  const auto last = std::find_if(first, site.ops.end(), [](const Operation* op) { return !op->def().formula; });
  const std::span ops(first, last);
  std::unordered_map<const Value*, Value*> elements = {{layer.result(), argument()}};
  for (const Operation* op : ops) {
    elements[op->result()] = nullptr;
    for (const Value* operand : op->operands()) {
      const bool is_variable = is_per_channel_variable(operand, layer);
      if (elements.contains(operand) || !(is_variable || tensor::is_per_channel_constant(operand, layer))) continue;
      if (is_variable) variables_.emplace_back(parameters_.size(), place_of(operand));
      parameters_.push_back(is_variable ? Floats{0} : operand->constant()->floats());
      elements[operand] = argument();
    }
  }
  Builder b(body);
  for (const Operation* op : ops) {
    Values operands;
    for (const Value* operand : op->operands()) {
      if (!elements.contains(operand)) {
        residuals_.push_back(place_of(operand));
        elements[operand] = argument();
      }
      operands.push_back(elements.at(operand));
    }
    elements[op->result()] = op->def().formula(b, *op, operands);
  }
  b.create(expr::kYieldOp, {elements.at(last[-1]->result())});
  formula->key = fmt::format("{} {} {}", dtype_, residuals_.size(), print_structure(body));
  static SharedByKey<Formula> alive;
  formula_ = alive.find_or(formula->key, [&] {
    expr::legalize(body);
    return formula;
  });
}

Epilogue::Target Epilogue::target(const Call& call) const {
  Target target = {static_cast<std::byte*>(call.outputs[0])};
  for (size_t i = 0; i < residuals_.size(); ++i) {
    target.residuals[i] = static_cast<const std::byte*>(call.inputs[residuals_[i]]);
  }
  return target;
}

Epilogue::Target Epilogue::advanced(Target target, int64_t elements) const {
  const int64_t bytes = elements * (is_half(dtype_) ? 2 : 4);
  target.result += bytes;
  for (size_t i = 0; i < residuals_.size(); ++i) target.residuals[i] += bytes;
  return target;
}

}  // namespace pirogue::jit
