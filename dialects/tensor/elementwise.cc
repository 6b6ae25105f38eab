#include <algorithm>
#include <cmath>
#include <numbers>

#include "dialects/expr/expr.h"
#include "dialects/expr/scalar.h"
#include "dialects/tensor/ops.h"

namespace pirogue::tensor {
namespace {

using expr::Scalar;

/// What a formula is written in terms of.
struct Element {
  Scalar x, y, z;
  const Operation& op;
  double attr(std::string_view name) const { return op.attr(name).as_float(); }
};

enum class Takes : uint8_t { Floats, Numbers, Bits, Anything };

struct Row {
  std::string name;
  size_t operands;
  Takes takes;
  Scalar (*formula)(const Element&);
  std::vector<AttrDef> attrs;
  bool gives_bool = false;
  /// The same arithmetic on symbolic sizes.
  Dim (*on_sizes)(const Dim&, const Dim&) = nullptr;
  /// The second operand that leaves the first as it is.
  std::optional<double> identity;
  /// It leaves the range of f16, or turns a rounding error into a large one.
  bool is_sensitive = false;
};

const Row& row_of(const Operation& op) { return *static_cast<const Row*>(op.def().details.get()); }

Type broadcast_operands(const Inference& c, DType dtype) {
  std::vector<Type> types;
  for (size_t i = 0; i < c.operand_count(); ++i) types.push_back(c.tensor(i));
  return expr::broadcast_type(types, dtype);
}

std::optional<Dims> follow_sizes(const Inference& c, const Row& row) {
  if (!row.on_sizes) return std::nullopt;
  const auto &left = c.operand(0).elements, &right = c.operand(1).elements;
  if (!left || !right || left->empty() || right->empty()) return std::nullopt;
  Dims elements;
  for (size_t i = 0; i < std::max(left->size(), right->size()); ++i) {
    elements.push_back(row.on_sizes((*left)[i % left->size()], (*right)[i % right->size()]));
  }
  return elements;
}

void infer_row(Inference& c) {
  const Row& row = row_of(c.op());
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
    const Tensor* value = op.operand(i)->constant();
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

Row sensitive(Row row) {
  row.is_sensitive = true;
  return row;
}

bool is_sensitive_row(const Operation& op) {
  const bool is_square = op.is("tensor.mul") && op.operand(0) == op.operand(1);
  return is_square || row_of(op).is_sensitive;
}

/// Wide integers count or place things, and a half type holds few of them.
bool is_sensitive_cast(const Operation& op) {
  return is_integer(op.operand(0)->dtype()) && size_of(op.operand(0)->dtype()) > 1;
}

Scalar same_name(const Element& e) {
  const std::string name = row_of(e.op).name;
  return e.op.operands().size() == 1 ? Scalar::apply(name, {e.x}) : Scalar::apply(name, {e.x, e.y});
}

Scalar sigmoid(Scalar x) { return 1 / (1 + exp(-x)); }

/// Whether truncating division rounded up, and its remainder has the wrong sign.
Scalar rounded_up(Scalar remainder, Scalar divisor) { return (remainder != 0) & ((remainder < 0) ^ (divisor < 0)); }

Scalar floor_div(const Element& e) {
  if (is_float(e.x.dtype())) return Scalar::apply("floor", {e.x / e.y});
  return e.x / e.y - rounded_up(e.x % e.y, e.y).cast(e.x.dtype());
}

Scalar mod(const Element& e) {
  const Scalar remainder = e.x % e.y;
  return select(rounded_up(remainder, e.y), remainder + e.y, remainder);
}

Scalar power(const Element& e) {
  if (is_float(e.x.dtype())) return Scalar::apply("pow", {e.x, e.y});
  return Scalar::apply("pow", {e.x.cast(DType::F64), e.y.cast(DType::F64)});
}

Scalar gelu(const Element& e) {
  const Scalar x = e.x;
  if (!e.op.attr("approximate").as_bool()) return 0.5 * x * (1 + Scalar::apply("erf", {x * (1 / std::numbers::sqrt2)}));
  return 0.5 * x * (1 + tanh(std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x)));
}

Scalar hard_sigmoid(const Element& e) { return clamp(fma(e.x, e.attr("slope"), e.attr("offset")), 0, 1); }

Scalar round(const Element& e) {
  if (e.op.attr("half_to_even").as_bool()) return Scalar::apply("rint", {e.x});
  // Adding a half first would round up the float just below one.
  const Scalar size = abs(e.x), whole = Scalar::apply("floor", {size});
  const Scalar rounded = select(size - whole >= 0.5, whole + 1, whole);
  return select(e.x < 0, -rounded, rounded);
}

// The quotient makes up for the rounding of 1 + x.
Scalar log1p(Scalar x) {
  const Scalar sum = 1 + x;
  return select((sum == 1) | (sum == INFINITY), x, Scalar::apply("log", {sum}) * (x / (sum - 1)));
}

std::vector<Row> rows() {
  using enum Takes;
  using E = const Element&;
  using D = const Dim&;
  const std::vector<AttrDef> line = {{"slope", Kind::Float}, {"offset", Kind::Float}};
  // clang-format off
  return {
      {"add", 2, Numbers, same_name, {}, false, [](D a, D b) { return a + b; }},
      {"sub", 2, Numbers, same_name, {}, false, [](D a, D b) { return a - b; }, 0},
      {"mul", 2, Numbers, same_name, {}, false, [](D a, D b) { return a * b; }, 1},
      {"div", 2, Numbers, same_name, {}, false, nullptr, 1},  // integers truncate
      sensitive({"floor_div", 2, Numbers, floor_div, {}, false, [](D a, D b) { return a / b; }}),
      sensitive({"mod", 2, Numbers, mod, {}, false, [](D a, D b) { return a - a / b * b; }}),
      {"min", 2, Numbers, [](E e) { return Scalar::apply("minimum", {e.x, e.y}); }, {}, false, pirogue::min},
      {"max", 2, Numbers, [](E e) { return Scalar::apply("maximum", {e.x, e.y}); }, {}, false, pirogue::max},
      sensitive({"pow", 2, Numbers, power, {}, false, nullptr, 1}),
      {"clamp", 3, Numbers, [](E e) { return clamp(e.x, e.y, e.z); }},

      {"less", 2, Anything, [](E e) { return e.x < e.y; }, {}, true},
      {"less_equal", 2, Anything, [](E e) { return e.x <= e.y; }, {}, true},
      {"equal", 2, Anything, [](E e) { return e.x == e.y; }, {}, true},
      {"not_equal", 2, Anything, [](E e) { return e.x != e.y; }, {}, true},
      {"and", 2, Bits, same_name},
      {"or", 2, Bits, same_name},
      {"xor", 2, Bits, same_name},
      {"not", 1, Bits, [](E e) { return e.x.dtype() == DType::Bool ? e.x ^ 1 : -e.x - 1; }},

      {"neg", 1, Numbers, same_name},
      {"abs", 1, Numbers, same_name},
      {"floor", 1, Floats, same_name},
      {"ceil", 1, Floats, same_name},
      {"round", 1, Floats, round, {{"half_to_even", false}}},
      {"sqrt", 1, Floats, same_name},
      sensitive({"exp", 1, Floats, same_name}),
      sensitive({"log", 1, Floats, same_name}),
      sensitive({"sin", 1, Floats, same_name}),
      sensitive({"cos", 1, Floats, same_name}),
      {"tanh", 1, Floats, same_name},
      {"erf", 1, Floats, same_name},
      {"atan2", 2, Floats, same_name},
      sensitive({"log1p", 1, Floats, [](E e) { return log1p(e.x); }}),
      sensitive({"expm1", 1, Floats, [](E e) { return tanh(e.x * 0.5) * (exp(e.x) + 1); }}),  // nothing cancels near zero

      {"relu", 1, Numbers, [](E e) { return max(e.x, 0); }},
      {"prelu", 2, Floats, [](E e) { return select(e.x > 0, e.x, e.x * e.y); }},
      {"sigmoid", 1, Floats, [](E e) { return sigmoid(e.x); }},
      {"silu", 1, Floats, [](E e) { return e.x * sigmoid(e.x); }},
      {"gelu", 1, Floats, gelu, {{"approximate", false}}},
      {"hard_sigmoid", 1, Floats, hard_sigmoid, line},
      {"hard_swish", 1, Floats, [](E e) { return e.x * hard_sigmoid(e); }, line},
  };
  // clang-format on
}

void infer_cast(Inference& c) { c.add_result(c.tensor(0).with_dtype(c.attr("to").as_dtype()), c.operand(0).elements); }

void infer_select(Inference& c) {
  if (c.tensor(0).dtype() != DType::Bool) fail("the condition must hold bools, found {}", c.tensor(0));
  c.add_result(broadcast_operands(c, same_dtype(c, 1, 3)));
}

}  // namespace

void add_elementwise_ops(Dialect& dialect) {
  for (const Row& row : rows()) {
    dialect.ops.push_back({.name = "tensor." + row.name,
                           .operands = row.operands,
                           .attrs = row.attrs,
                           .traits = Trait::Elementwise,
                           .infer = infer_row,
                           .simplify = simplify_row,
                           .formula = formula_of_row,
                           .is_sensitive = is_sensitive_row,
                           .details = std::make_shared<Row>(row)});
  }
  dialect.ops.push_back({.name = "tensor.cast",
                         .operands = 1,
                         .attrs = {{"to", Kind::DType}},
                         .traits = Trait::Elementwise,
                         .infer = infer_cast,
                         .simplify =
                             [](Rewriter& b, Operation& op) {
                               return op.result()->dtype() == op.operand(0)->dtype() && b.replace(op.operand(0));
                             },
                         // Every formula's result is cast to its op's dtype.
                         .formula = [](Builder&, const Operation&, const Values& elements) { return elements[0]; },
                         .is_sensitive = is_sensitive_cast});
  dialect.ops.push_back(
      {.name = "tensor.select",
       .operands = 3,
       .traits = Trait::Elementwise,
       .infer = infer_select,
       .simplify = flatten_constants,
       .formula = [](Builder& b, const Operation&, const Values& elements) { return b("expr.select", elements); }});
}

}  // namespace pirogue::tensor
