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

}  // namespace

void Limits::stop() const {
  if (is_interrupted()) fail("interrupted");
  fail("the loop did not end within the limit of {} trips", max_trips);
}

Site site_of(const Operation& call) {
  const std::vector<const Operation*> ops = kernel::ops_of(call);
  return {ops, kernel::inputs_of(ops), call.region().terminator().operands()};
}

void about_op(const Operation& op, const std::function<void()>& body) {
  if (op.origin().empty() || !op.parent() || !op.parent()->has(Trait::Sealed)) return body();
  at_place([&] { return "fused with " + op.origin(); }, body);
}

Signature signature_of(const Site& site, std::vector<Facts> inputs) {
  Signature signature = {std::move(inputs)};
  KnownFacts& known = signature.values;
  for (size_t i = 0; i < site.inputs.size(); ++i) known[site.inputs[i]] = signature.inputs[i];
  for (const Operation* op : site.ops) {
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
