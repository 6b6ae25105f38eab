#include "translator/onnx/write/block_writer.h"

#include <unordered_map>

#include "dialects/autodiff/expand_gradients.h"
#include "dialects/cf/lists.h"
#include "dialects/cf/ops.h"
#include "dialects/kernel/kernel.h"
#include "pir/cleanup.h"
#include "pir/clone.h"
#include "pir/rewriter.h"
#include "translator/onnx/write/qdq_convolutions.h"
#include "translator/onnx/write/rules.h"

namespace pirogue::onnx {
namespace {

template <class Table>
Table merged(std::initializer_list<Table (*)()> families) {
  Table all;
  for (const auto family : families) all.merge(family());
  return all;
}

const Rules& rules() {
  static const auto all = merged(
      {elementwise_rules, layer_rules, list_rules, movement_rules, nms_rules, quantization_rules, reduction_rules});
  return all;
}

bool legalize_op(Rewriter& b, const Operation& op, int64_t opset) {
  static const auto legalizations =
      merged({detection_legalizations, indexing_legalizations, nms_legalizations, ordering_legalizations,
              quantization_legalizations, resizing_legalizations, window_legalizations});
  Values values;
  if (const auto legalization = legalizations.find(op.name()); legalization != legalizations.end()) {
    values = values_of(legalization->second({b, op, opset}));
  } else if (op.def().expand && !rules().contains(op.name())) {
    values = op.def().expand(b, op);
  }
  // Keep the old result's type, since its users may need the rank.
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i]->type().is_tensor() && !values[i]->type().has_rank()) values[i]->set_facts(op.result(i)->facts());
  }
  return !values.empty() && b.replace(values);
}

class BlockWriter {
 public:
  explicit BlockWriter(GraphWriter& w) : w_(w) {}

  /// `yielded` gives the type that each operand of the terminator must have.
  Wires write(const Block& block, const Wires& arguments, const Values& yielded) {
    for (const Value* argument : block.arguments()) wires_[argument] = arguments[argument->index()];
    for (const Operation& op : block) {
      if (op.has(Trait::Terminator) || op.is(cf::kUnsetOp) || op.is(cf::kListNewOp)) continue;
      w_.set_hint(op.results().empty() || op.result()->name().empty() ? std::string(op.def().short_name())
                                                                      : op.result()->name());
      const Wires results = with_location(op.describe(), [&] { return write(op); });
      for (const Value* result : op.results()) wires_[result] = results.at(result->index());
    }
    return wires_as(block.terminator().operands(), yielded);
  }

 private:
  /// ONNX has no unset values and no untyped lists, so substitute a dummy of the type `joined`.
  Wire wire_as(const Value* value, const Type& joined) {
    const bool is_list = cf::is_list(joined);
    const Type& own = cf::is_list(value->type()) ? value->type().parameters()[0] : value->type();
    if (own.is_tensor()) return wires_.at(value);
    const Type& wanted = is_list ? joined.parameters()[0] : joined;
    const DType dtype = wanted.is_tensor() ? wanted.dtype() : DType::F32;
    if (is_list) return w_.empty_list(dtype);
    Shape shape;
    for (const Dim& size : wanted.has_rank() ? wanted.dims() : Dims{}) {
      shape.push_back(size.is_constant() ? size.value() : 1);
    }
    return w_.constant(Tensor::of_floats(dtype, {}, {0})).apply("Expand", {w_.integers(shape)});
  }

  Wires wires_as(const Values& values, const Values& joined) {
    Wires wires;
    for (size_t i = 0; i < values.size(); ++i) wires.push_back(wire_as(values[i], joined[i]->type()));
    return wires;
  }

  Wires write(const Operation& op) {
    if (op.has(Trait::Constant)) {
      const Tensor value = op.attr(kValueAttr).load();
      return {w_.constant(value, is_float(value.dtype()) && !value.shape().empty() && !op.result()->name().empty())};
    }
    if (op.has(Trait::Branch)) {
      const auto side = [&](size_t index) { return [&, index] { return write(op.region(index), {}, op.results()); }; };
      return w_.branch(wires_.at(op.operand(0)), side(0), side(1));
    }
    if (op.has(Trait::Loop)) return write_loop(op);
    Values joined = op.operands();
    if (op.is(cf::kListWriteOp)) joined[0] = op.result();
    const Writing writing = {w_, op, wires_as(op.operands(), joined)};
    if (const auto rule = rules().find(op.name()); rule != rules().end()) return rule->second(writing);
    if (!op.def().formula) fail("ONNX has no such op as {}", op.name());
    return write_formula(writing);
  }

  Wires write_loop(const Operation& op) {
    Values joined = op.results();
    joined.insert(joined.begin(), op.operand(0));
    const Wires initial = wires_as(op.operands(), joined);
    return w_.loop(initial[0], {initial.begin() + 1, initial.end()},
                   [&](const Wires& carries) { return write(op.region(), carries, joined); });
  }

  GraphWriter& w_;
  std::unordered_map<const Value*, Wire> wires_;
};

}  // namespace

Wire Writing::sizes(size_t index) const {
  if (const auto known = tensor::known_elements(op.operand(index))) return w.integers(*known);
  const Wire list = operands.at(index).cast(DType::I64);
  return type(index).has_rank() && type(index).rank() == 1 ? list : list.reshape({-1});
}

Program legalize(const Program& program, int64_t opset) {
  Program legal = clone(program);
  kernel::unwrap_all(legal.body());
  autodiff::expand_gradients(legal);
  arrange_qdq_convolutions(legal.body());
  rewrite(legal.body(), [&](Rewriter& b, const Operation& op) { return legalize_op(b, op, opset); });
  eliminate_common_subexpressions(legal.body());
  eliminate_dead_code(legal.body());
  return legal;
}

Wires write_body(GraphWriter& w, const Block& body, const Wires& inputs) {
  return BlockWriter(w).write(body, inputs, body.terminator().operands());
}

}  // namespace pirogue::onnx
