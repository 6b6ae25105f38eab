// Makes ops of the rows of the element-wise table.

#include <algorithm>
#include <array>

#include "dialects/expr/ops.h"
#include "dialects/tensor/definitions.h"
#include "dialects/tensor/elementwise_table.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/wrapping.h"

namespace pirogue::tensor {
namespace {

using expr::Scalar;

const ElementwiseRow& row_of(const Operation& op) {
  return *static_cast<const ElementwiseRow*>(op.def().details.get());
}

std::optional<Dims> follow_sizes(const Inference& c, const ElementwiseRow& row) {
  if (!row.on_sizes) return std::nullopt;
  // Only these commute with wrapping, and an i32 can be wrapped once at the end.
  const bool is_modular =
      c.tensor(0).dtype() == DType::I32 && (row.name == kAddOp || row.name == kSubOp || row.name == kMulOp);
  const auto elements_of = [&](size_t i) {
    return is_modular ? c.operand(i).elements : unwrapped_elements(c.operand(i));
  };
  const auto left = elements_of(0), right = elements_of(1);
  if (!left || !right || left->empty() || right->empty()) return std::nullopt;
  Dims elements;
  for (size_t i = 0; i < std::max(left->size(), right->size()); ++i) {
    elements.push_back(row.on_sizes((*left)[i % left->size()], (*right)[i % right->size()]));
  }
  return is_modular ? elements : unwrapped_elements({c.tensor(0), elements});
}

void infer_row(Inference& c) {
  const ElementwiseRow& row = row_of(c.op());
  const DType dtype = same_dtype(c, 0, c.operand_count());
  const bool accepted = row.takes == Takes::Floats    ? is_float(dtype)
                        : row.takes == Takes::Numbers ? dtype != DType::Bool
                                                      : row.takes == Takes::Anything || !is_float(dtype);
  if (!accepted) fail("does not take {}", dtype);
  const Type type = broadcast_operands(c, row.gives_bool ? DType::Bool : dtype);
  c.add_result(type, follow_sizes(c, row));
}

/// Gives one-element constants rank 0 where that changes nothing, so that kernels can treat them as numbers.
bool flatten_constants(Rewriter& b, Operation& op) {
  int64_t rank = 0;
  for (const Value* operand : op.operands()) {
    if (!operand->constant() && operand->type().has_rank()) rank = std::max(rank, operand->type().rank());
  }
  bool changed = false;
  for (size_t i = 0; i < op.operands().size(); ++i) {
    const Weight* value = op.operand(i)->constant();
    if (!value || value->size() != 1 || value->shape().empty() || std::ssize(value->shape()) > rank) continue;
    op.set_operand(i, constant(b, value->reshaped({})));
    changed = true;
  }
  return changed;
}

bool simplify_row(Rewriter& b, Operation& op) {
  const auto& identity = row_of(op).identity;
  if (identity && op.operand(1)->type() == Type::tensor(op.operand(1)->dtype(), {}) &&
      constant_number(op.operand(1)) == identity) {
    return b.replace(op.operand(0));
  }
  return flatten_constants(b, op);
}

Value* formula_of_row(Builder& b, const Operation& op, const Values& elements) {
  const auto element = [&](size_t i) { return i < elements.size() ? Scalar(b, elements[i]) : Scalar(0); };
  return row_of(op).formula({element(0), element(1), element(2), op}).value();
}

Values gradient_of_row(const Backward& g) {
  const auto rule = row_of(g.op()).gradient;
  if (!rule) return {};
  const auto operand = [&](size_t i) { return i < g.op().operands().size() ? g.x(i).widened() : Term(0); };
  Values gradients;
  for (const Term& each : rule({operand(0), operand(1), operand(2), g.y().widened(), g.dy().widened(), g.op()})) {
    gradients.push_back(g.dy().like(g.op().operands().size() == 1 ? each : sum_to(each, g.x(gradients.size()))));
  }
  return gradients;
}

bool is_sensitive_row(const Operation& op) {
  const bool is_square = op.is(kMulOp) && op.operand(0) == op.operand(1);
  return is_square || row_of(op).is_sensitive;
}

/// Wide integers are counts or indices, and a half type represents few of them.
bool is_sensitive_cast(const Operation& op) {
  return is_integer(op.operand(0)->dtype()) && size_of(op.operand(0)->dtype()) > 1;
}

void infer_cast(Inference& c) {
  const DType to = c.attr(kToAttr);
  const bool keeps_elements = to == DType::I32 || c.attr(kOfSizesAttr);
  c.add_result(c.tensor(0).with_dtype(to), keeps_elements ? c.operand(0).elements : unwrapped_elements(c.operand(0)));
}

Values cast_gradient(const Backward& g) { return {g.x().like(g.dy())}; }

Values select_gradient(const Backward& g) {
  return {nullptr, sum_to(select(g.x(), g.dy(), 0), g.x(1)), sum_to(select(g.x(), 0, g.dy()), g.x(2))};
}

void infer_select(Inference& c) {
  if (c.tensor(0).dtype() != DType::Bool) fail("the condition must hold bools, found {}", c.tensor(0));
  c.add_result(broadcast_operands(c, same_dtype(c, 1, 3)));
}

}  // namespace

void add_elementwise_ops(Dialect& dialect) {
  constexpr std::array<std::string_view, 3> kOperandNames = {"x", "y", "z"};
  for (const ElementwiseRow& row : elementwise_rows()) {
    dialect.ops.push_back({.name = row.name,
                           .operands = row.operands,
                           .attrs = row.attrs,
                           .traits = Trait::Elementwise,
                           .infer = infer_row,
                           .simplify = simplify_row,
                           .gradient = gradient_by<gradient_of_row>,
                           .formula = formula_of_row,
                           .is_sensitive = is_sensitive_row,
                           .details = std::make_shared<ElementwiseRow>(row),
                           .operand_names = {kOperandNames.begin(), kOperandNames.begin() + row.operands},
                           .summary = row.summary});
  }
  dialect.ops.push_back({.name = kCastOp,
                         .operands = 1,
                         .attrs = {kToAttr, {kOfSizesAttr, false}},
                         .traits = Trait::Elementwise,
                         .infer = infer_cast,
                         .simplify =
                             [](Rewriter& b, Operation& op) {
                               return op.result()->dtype() == op.operand(0)->dtype() && b.replace(op.operand(0));
                             },
                         .gradient = gradient_by<cast_gradient>,
                         // Every formula's result is cast to its op's dtype.
                         .formula = [](Builder&, const Operation&, const Values& elements) { return elements[0]; },
                         .is_sensitive = is_sensitive_cast,
                         .operand_names = {"x"},
                         .summary = "Converts to the dtype `to`. With `of_sizes`, the elements are the sizes of a "
                                    "tensor, and so are taken not to have wrapped around."});
  dialect.ops.push_back(
      {.name = kSelectOp,
       .operands = 3,
       .traits = Trait::Elementwise,
       .infer = infer_select,
       .simplify = flatten_constants,
       .gradient = gradient_by<select_gradient>,
       .formula = [](Builder& b, const Operation&, const Values& elements) { return b(expr::kSelectOp, elements); },
       .operand_names = {"condition", "x", "y"},
       .summary = "`x` where the condition holds, and else `y`."});
}

}  // namespace pirogue::tensor
