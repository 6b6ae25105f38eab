// Constants, and ops that read or check but do not compute.

#include <algorithm>
#include <map>

#include "dialects/tensor/definitions.h"
#include "dialects/tensor/ops.h"

namespace pirogue::tensor {
namespace {

void infer_constant(Inference& c) {
  const Facts facts = facts_of(c.attr(kValueAttr));
  c.add_result(facts.type, facts.elements);
}

void infer_shape(Inference& c) {
  const Type& x = c.tensor(0);
  if (!x.has_rank()) return c.add_result(Type::tensor(DType::I64, {Dim::unknown()}));
  c.add_result(Type::tensor(DType::I64, {x.rank()}), x.dims());
}

// Each symbol is read off an operand whose stated type has it as a whole dimension.
void infer_sizes(Inference& c) {
  std::map<std::string, Dim> bound;
  for (size_t i = 0; i < c.operand_count(); ++i) {
    const Dims& stated = c.op().operand(i)->type().dims();
    for (int64_t axis = 0; axis < std::ssize(stated); ++axis) {
      if (const auto symbol = stated[axis].symbol_name()) bound.emplace(*symbol, c.tensor(i).dim(axis));
    }
  }
  Dims elements = c.attr(kValuesAttr);
  for (Dim& element : elements) {
    if (element.is_unknown()) fail("a value is unknown");
    element = element.substitute([&](const std::string& symbol) {
      if (!bound.contains(symbol)) fail("no operand gives the size {}", symbol);
      return bound.at(symbol);
    });
  }
  const DType dtype = c.attr(kDtypeAttr);
  const bool is_scalar = c.attr(kScalarAttr);
  if ((dtype != DType::I32 && dtype != DType::I64) || std::ssize(elements) > kMaxTrackedElements ||
      (is_scalar && elements.size() != 1)) {
    fail("cannot give {} values as {} {}", elements.size(), is_scalar ? "one" : "a list of", dtype);
  }
  c.add_result(Type::tensor(dtype, is_scalar ? Dims{} : Dims{std::ssize(elements)}), elements);
}

void infer_check(Inference& c) {
  if (c.tensor(1).dtype() != DType::Bool) fail("the condition must hold bools, found {}", c.tensor(1));
  c.add_result(c.tensor(0), c.operand(0).elements);
}

bool simplify_check(Rewriter& b, Operation& op) {
  const Weight* holds = op.operand(1)->constant();
  return holds && std::ranges::count(holds->ints(), 0) == 0 && b.replace(op.operand(0));
}

}  // namespace

void add_shape_ops(Dialect& dialect) {
  dialect.ops.push_back({.name = kConstantOp,
                         .attrs = {kValueAttr},
                         .traits = Trait::Constant,
                         .infer = infer_constant,
                         .summary = "The tensor `value`."});
  dialect.ops.push_back({.name = kShapeOp,
                         .operands = 1,
                         .traits = Trait::Measures,
                         .infer = infer_shape,
                         .operand_names = {"x"},
                         .summary = "The sizes of `x`, in i64."});
  dialect.ops.push_back(
      {.name = kSizesOp,
       .operands = {0, Arity::kAny},
       .attrs = {kValuesAttr, {kDtypeAttr, DType::I64}, {kScalarAttr, false}},
       .traits = Trait::Measures,
       .infer = infer_sizes,
       .operand_names = {"sources"},
       .summary =
           "Evaluates symbolic sizes, whose symbols are sizes of the operands. With `scalar`, the result has rank 0."});
  dialect.ops.push_back({.name = kCheckOp,
                         .operands = 2,
                         .attrs = {kMessageAttr},
                         .infer = infer_check,
                         .simplify = simplify_check,
                         .gradient = [](Builder&, const Operation&, const Values& gradients) { return gradients; },
                         .operand_names = {"x", "condition"},
                         .summary = "Gives `x`, or fails with `message` unless all of the condition is true."});
}

}  // namespace pirogue::tensor
