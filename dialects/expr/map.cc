#include "dialects/expr/approximations.h"
#include "dialects/expr/expr.h"
#include "dialects/expr/scalar.h"
#include "dialects/expr/scalar_ops.h"
#include "dialects/expr/transforms/fuse_elementwise.h"
#include "pir/cleanup.h"
#include "pir/inference.h"
#include "pir/program.h"
#include "pir/text.h"

namespace pirogue::expr {
namespace {

void check_formula(const Block& formula) {
  for (const Operation& op : formula) {
    if (op.def().dialect() != "expr" || !op.regions().empty()) fail("a formula cannot hold {}", op.name());
    for (const Value* operand : op.operands()) {
      if (operand->block() != &formula) fail("a formula cannot read values from outside");
    }
  }
}

void infer_map(Inference& c) {
  const Block& formula = c.op().region();
  check_formula(formula);
  if (formula.arguments().size() != c.operand_count()) {
    fail("has {} operands, but its formula takes {}", c.operand_count(), formula.arguments().size());
  }
  std::vector<Type> types;
  for (const Value* argument : formula.arguments()) {
    const Type& type = types.emplace_back(c.tensor(argument->index()));
    if (!argument->type().is_scalar() || argument->dtype() != type.dtype()) {
      fail("operand {} is {}, but the formula takes {}", argument->index(), type, argument->type());
    }
  }
  c.add_result(broadcast_type(types, formula.terminator().operand(0)->dtype()));
}

}  // namespace

Type broadcast_type(std::span<const Type> types, DType dtype) {
  Dims dims;
  for (const Type& type : types) {
    if (!type.has_rank()) return Type::unranked(dtype);
    if (type.dims().size() > dims.size()) dims.insert(dims.begin(), type.dims().size() - dims.size(), 1);
    auto dim = dims.end() - type.rank();
    for (const Dim& size : type.dims()) {
      if (*dim != 1 && size != 1 && provably_different(*dim, size)) fail("cannot broadcast {}", join(types));
      *dim = broadcast(*dim, size);
      ++dim;
    }
  }
  return Type::tensor(dtype, std::move(dims));
}

Value* build_formula(Builder& b, const Operation& op, Values elements) {
  for (Value*& element : elements) {
    if (is_half(element->dtype())) element = Scalar(b, element).cast(DType::F32).value();
  }
  return Scalar(b, op.def().formula(b, op, elements)).cast(op.result()->dtype()).value();
}

void build_formula_block(Block& block, const Operation& op) {
  for (const Value* operand : op.operands()) block.add_argument(Type::scalar(operand->dtype()));
  Builder b(block);
  b.create("expr.yield", {build_formula(b, op, block.arguments())});
}

void build_final_formula(const Operation& op, Block& formula) {
  if (op.def().formula) {
    build_formula_block(formula, op);
  } else {
    ValueMap copies;
    for (const Value* argument : op.region().arguments()) copies.set(argument, formula.add_argument(argument->type()));
    Builder b(formula);
    b.create("expr.yield", b.clone_body(op.region(), copies));
  }
  inline_approximations(formula);
  eliminate_common_subexpressions(formula);
}

Dialect dialect() {
  Dialect dialect{
      .name = "expr",
      .ops = {{.name = "expr.map",
               .operands = {0, Arity::kAny},
               .regions = {"formula"},
               .traits = Trait::Sealed,
               .infer = infer_map},
              {.name = "expr.yield", .operands = 1, .traits = Trait::Terminator}},
      .passes = {{"fuse-elementwise", "Gather connected element-wise ops into expr.map",
                  [](Program& program) { fuse_elementwise(program.body(), [](const Operation&) { return true; }); }}}};
  add_scalar_ops(dialect);
  return dialect;
}

}  // namespace pirogue::expr
