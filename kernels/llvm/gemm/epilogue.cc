#include "kernels/llvm/gemm/epilogue.h"

#include <algorithm>

#include "dialects/expr/ops.h"
#include "dialects/expr/transforms/legalize.h"
#include "dialects/tensor/channels.h"
#include "dialects/tensor/epilogue.h"
#include "dialects/tensor/quantization.h"
#include "pir/printer.h"
#include "support/serialize.h"
#include "support/shared_by_key.h"
#include "support/text.h"

namespace pirogue::jit {
namespace {

using enum tensor::Epilogue::OperandKind;

/// Enough for a decomposed GELU between a bias and a residual.
constexpr size_t kMaxEpilogueOps = 14;

/// By the position of the root in its site.
using EpilogueKeys = std::map<int64_t, std::string>;

}  // namespace

std::vector<Operation*> Epilogue::claim(Operation& root, size_t max_residuals, bool takes_variables) {
  if (!is_float(root.result()->dtype())) return {&root};
  size_t residuals = 0;
  return tensor::Epilogue::match(root, [&](const tensor::Epilogue& so_far, const Operation& op) {
    const auto is_supported = [&](const Value* operand) {
      const auto kind = so_far.kind_of(operand);
      if (kind == Full) return ++residuals <= max_residuals;
      return kind == Internal || (tensor::channels_of(root) && (operand->constant() || takes_variables));
    };
    return so_far.ops().size() < kMaxEpilogueOps &&
           (takes_variables || op.result()->dtype() == root.result()->dtype() || op.is(tensor::kQuantizeOp)) &&
           std::ranges::all_of(op.operands(), is_supported);
  });
}

Block& Epilogue::Formula::begin() {
  context = fused::loop_context();
  return program.emplace(*context).body();
}

std::string Epilogue::descriptor_for(const Site& site) {
  EpilogueKeys keys;
  for (int64_t i = 0; i < std::ssize(site.ops); ++i) {
    const Operation& op = *site.ops[i];
    if (op.def().multiplications && op.results().size() == 1) keys[i] = Epilogue(site, op).key();
  }
  return encode(keys);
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
  Block& body = formula->begin();
  const auto argument = [&] { return body.add_argument(Type::scalar(DType::F32)); };
  Builder b(body);
  Value* accumulator = argument();
  b.create(expr::kYieldOp, {adds ? b(expr::kAddOp, {accumulator, argument()}) : accumulator});
  formula->key = adds ? "adding" : "";
  formula_ = formula;
}

Epilogue::Epilogue(const Site& site, const Operation& root) : dtype_(root.result()->dtype()) {
  const auto first = std::ranges::find(site.ops, &root);
  const tensor::Epilogue epilogue({first, site.ops.end()});
  result_dtype_ = epilogue.result()->dtype();
  for (const Value* operand : epilogue.operands()) {
    const size_t input = std::ranges::find(site.inputs, operand) - site.inputs.begin();
    if (epilogue.kind_of(operand) == Full) {
      residuals_.push_back({input, operand->dtype()});
      continue;
    }
    if (!operand->constant()) {
      variables_.push_back(
          {std::ssize(parameters_), input, epilogue.kind_of(operand) == tensor::Epilogue::OperandKind::Scalar});
    }
    parameters_.push_back(operand->constant() ? operand->constant()->floats() : Floats{0});
  }
  auto formula = std::make_shared<Formula>();
  if (!site.descriptor.empty()) {
    formula->key = decode<EpilogueKeys>(site.descriptor).at(first - site.ops.begin());
    formula_ = formula;
    return;
  }

  Block& body = formula->begin();
  Value* accumulator = body.add_argument(Type::scalar(DType::F32));
  Values elements;
  for (const Value* operand : epilogue.operands()) {
    elements.push_back(body.add_argument(Type::scalar(wide(operand->dtype()))));
  }
  Builder b(body);
  b.create(expr::kYieldOp, {epilogue.build_formula(b, accumulator, elements)});
  formula->key =
      fmt::format("{} {} [{}] {}", dtype_, result_dtype_,
                  join(residuals_, [](const Residual& residual) { return fmt::format("{}", residual.dtype); }),
                  print_structure(body));
  static SharedByKey<Formula> alive;
  formula_ = alive.find_or(formula->key, [&] {
    expr::legalize(body);
    return formula;
  });
}

Epilogue::Target Epilogue::target(const Call& call) const {
  Target target = {static_cast<std::byte*>(call.outputs[0])};
  for (size_t i = 0; i < residuals_.size(); ++i) {
    target.residuals[i] = static_cast<const std::byte*>(call.inputs[residuals_[i].input]);
  }
  return target;
}

Epilogue::Target Epilogue::advanced(Target target, int64_t elements) const {
  const auto bytes = [&](DType dtype) { return elements * (tensor::is_8_bits(dtype) ? 1 : is_half(dtype) ? 2 : 4); };
  target.result += bytes(result_dtype_);
  for (size_t i = 0; i < residuals_.size(); ++i) target.residuals[i] += bytes(residuals_[i].dtype);
  return target;
}

}  // namespace pirogue::jit
