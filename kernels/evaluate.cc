#include "kernels/evaluate.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "pir/inference.h"

namespace pirogue {

bool can_evaluate(const KernelRegistry& registry, const Operation& op) {
  const auto is_tensor = [](const Value* value) { return value->type().is_tensor(); };
  return std::ranges::all_of(op.operands(), is_tensor) && std::ranges::all_of(op.results(), is_tensor) &&
         (op.has(Trait::View) || registry.find(key_of(op, registry.fallback())));
}

std::vector<Tensor> evaluate(const KernelRegistry& registry, const Operation& op, const std::vector<Tensor>& operands) {
  Signature signature;
  std::vector<const void*> inputs;
  for (const Tensor& operand : operands) {
    signature.inputs.push_back(facts_of(operand));
    inputs.push_back(operand.data());
  }
  signature.outputs = infer(op, signature.inputs);
  if (op.has(Trait::View)) return {operands[0].reshaped(signature.output_shape())};

  std::vector<Tensor> results;
  std::vector<void*> outputs;
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    outputs.push_back(results.emplace_back(signature.output_dtype(i), signature.output_shape(i)).data());
  }
  if (op.has(Trait::InPlace)) std::copy_n(operands[0].data(), operands[0].byte_size(), results[0].data());
  if (std::ranges::all_of(results, [](const Tensor& result) { return result.size() == 0; })) return results;
  const KernelDef* def = registry.find(key_of(op, registry.fallback()));
  if (!def) fail("there is no {} kernel for {}", registry.fallback(), op.name());
  const Launch launch = def->compile({{&op}, op.operands(), op.results()})(signature);
  launch.run({inputs, outputs, allocate_bytes(launch.scratch_bytes).get()});
  return results;
}

Launch fall_back(const KernelRegistry& registry, const Site& site, const Signature& signature) {
  return {[&registry, site, signature](const Call& call) {
    std::unordered_map<const Value*, Tensor> tensors;
    for (size_t i = 0; i < site.inputs.size(); ++i) {
      const Weight* packed = call.inputs[i] ? nullptr : site.inputs[i]->constant();
      tensors[site.inputs[i]] =
          packed ? packed->load() : Tensor::copy_of(signature.input_dtype(i), signature.input_shape(i), call.inputs[i]);
    }
    for (const Operation* op : site.ops) {
      std::vector<Tensor> operands, results;
      for (const Value* operand : op->operands()) operands.push_back(tensors.at(operand));
      about_op(*op, [&] { results = evaluate(registry, *op, operands); });
      for (const Value* result : op->results()) tensors[result] = results[result->index()];
    }
    for (size_t i = 0; i < site.outputs.size(); ++i) {
      const Tensor& result = tensors.at(site.outputs[i]);
      std::copy_n(result.data(), result.byte_size(), static_cast<std::byte*>(call.outputs[i]));
    }
  }};
}

Launch through_host(Launch launch, const Signature& signature, std::vector<bool> is_on_device) {
  return {[launch = std::move(launch), signature, is_on_device = std::move(is_on_device)](const Call& call) {
    std::vector<Tensor> copies, results;
    std::vector<const void*> inputs(call.inputs.begin(), call.inputs.end());
    std::vector<void*> outputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!is_on_device[i]) continue;
      const Tensor& copy = copies.emplace_back(signature.input_dtype(i), signature.input_shape(i));
      signature.stream->download(std::exchange(inputs[i], copy.data()), copy.data(), copy.byte_size());
    }
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      outputs.push_back(results.emplace_back(signature.output_dtype(i), signature.output_shape(i)).data());
    }
    launch.run({inputs, outputs, allocate_bytes(launch.scratch_bytes).get()});
    for (size_t i = 0; i < outputs.size(); ++i) {
      signature.stream->upload(outputs[i], call.outputs[i], results[i].byte_size());
    }
  }};
}

}  // namespace pirogue
