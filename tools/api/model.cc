#include "tools/api/model.h"

#include "executor/offsets.h"
#include "support/process.h"
#include "tools/api/compiled.h"

namespace pirogue {
namespace {

Port port_of(std::string name, const Type& type) {
  Port port = {std::move(name), type.dtype()};
  if (!type.has_rank()) return port;
  port.shape.emplace();
  for (const Dim& dim : type.dims()) port.shape->push_back(dim.is_constant() ? dim.value() : -1);
  return port;
}

}  // namespace

Port input_port(const Program& program, const Value* input) {
  Port port = port_of(input->name(), input->type());
  if (const auto& declared = program.declared_shape(input->index())) port.shape = declared;
  return port;
}

void Model::Compiled::describe_ports() {
  for (const Value* input : program().inputs()) inputs.push_back(input_port(program(), input));
  for (size_t i = 0; i < program().outputs().size(); ++i) {
    outputs.push_back(port_of(program().output_names()[i], program().outputs()[i]->type()));
  }
}

const std::vector<Port>& Model::inputs() const { return compiled_->inputs; }
const std::vector<Port>& Model::optional_inputs() const { return compiled_->optional_inputs; }
const std::vector<Port>& Model::outputs() const { return compiled_->outputs; }
const Metadata& Model::metadata() const { return compiled_->metadata; }
const std::map<std::string, std::vector<StatedSize>>& Model::stated_shapes() const { return compiled_->stated_shapes; }

std::vector<Tensor> Model::run(const NamedTensors& inputs, const Limits& limits) const {
  std::vector<Tensor> outputs = compiled_->executables().run(inputs, {}, limits, nullptr, nullptr);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (are_stale_offsets(compiled_->program(), outputs, i)) outputs[i] = Tensor(outputs[i].dtype(), {0});
  }
  return outputs;
}

std::vector<Tensor> Model::run_on_device(const NamedTensors& inputs, const DeviceCall& call,
                                         const Limits& limits) const {
  return compiled_->executables().run(inputs, {}, limits, nullptr, &call);
}

void Model::trim() const {
  compiled_->executables().trim();
  trim_heap();
}

NamedTensors Model::state() const { return compiled_->executables().state(); }
void Model::set_state(const NamedTensors& values) const { compiled_->executables().set_state(values); }

}  // namespace pirogue
