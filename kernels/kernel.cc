#include "kernels/kernel.h"

#include "dialects/kernel/kernel.h"
#include "pir/inference.h"

namespace pirogue {
namespace {

Shape shape_of(const Type& type) {
  const auto shape = type.static_shape();
  if (!shape) fail("a size of {} is too large", type);
  return *shape;
}

/// The operand of an element-wise op on floats that all the others broadcast to, and that so has the result's type.
/// Most ops in a kernel have one, and inference takes several times as long to find the same.
const Facts* operand_like_result(const Operation& op, const KnownFacts& known) {
  if (!op.has(Trait::Elementwise) || !is_float(op.result()->dtype())) return nullptr;
  const auto broadcasts_to = [](const Dims& part, const Dims& whole) {
    return part.size() <= whole.size() &&
           std::equal(part.rbegin(), part.rend(), whole.rbegin(),
                      [](const Dim& own, const Dim& other) { return own == 1 || provably_equal(own, other); });
  };
  const Facts* widest = nullptr;
  for (const Value* operand : op.operands()) {
    const Facts& facts = known.at(operand);
    if (!facts.type.has_rank() || facts.type.dtype() != op.result()->dtype()) return nullptr;
    if (widest && broadcasts_to(facts.type.dims(), widest->type.dims())) continue;
    if (widest && !broadcasts_to(widest->type.dims(), facts.type.dims())) return nullptr;
    widest = &facts;
  }
  return widest;
}

}  // namespace

Site site_of(const Operation& call) {
  const std::vector<const Operation*> ops = kernel::ops_of(call);
  return {ops, kernel::inputs_of(ops), call.region().terminator().operands()};
}

void about_op(const Operation& op, const std::function<void()>& body) {
  if (op.origin().empty() || !op.parent() || !op.parent()->has(Trait::Sealed)) return body();
  with_location([&] { return "fused with " + op.origin(); }, body);
}

Signature signature_of(const Site& site, std::vector<Facts> inputs) {
  Signature signature = {std::move(inputs)};
  KnownFacts& known = signature.values;
  known.reserve(site.inputs.size() + site.ops.size());
  for (size_t i = 0; i < site.inputs.size(); ++i) known[site.inputs[i]] = signature.inputs[i];
  for (const Operation* op : site.ops) {
    if (const Facts* like = operand_like_result(*op, known)) {
      known[op->result()] = {like->type};
      continue;
    }
    std::vector<Facts> operands, results;
    for (const Value* operand : op->operands()) operands.push_back(known.at(operand));
    about_op(*op, [&] { results = infer(*op, operands); });
    for (const Value* result : op->results()) known[result] = std::move(results[result->index()]);
  }
  for (const Value* output : site.outputs) signature.outputs.push_back(known.at(output));
  return signature;
}

Shape Signature::input_shape(size_t index) const { return shape_of(inputs[index].type); }
Shape Signature::output_shape(size_t index) const { return shape_of(outputs[index].type); }

}  // namespace pirogue
