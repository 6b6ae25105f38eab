#include "executor/runtime/state.h"

#include "dialects/attributes.h"
#include "dialects/cf/state.h"
#include "support/text.h"

namespace pirogue {

State::State(const Program& program, const MemoryPlan& plan, const Device* device) : device_(device) {
  for (const auto& [name, op] : cf::state_variables(program)) {
    const Tensor& initial = op->attr(kValueAttr).load();
    if (!initial.has_data()) fail("the state is missing: this program was printed without it");
    const bool is_on_device = plan.is_on_device(op->result());
    const auto& memory =
        memory_.emplace_back(is_on_device ? device->upload(initial) : allocate_bytes(initial.byte_size()));
    if (!is_on_device) copy_bytes(nullptr, initial.data(), memory.get(), initial.byte_size());
    variables_.emplace(
        name, Variable{{initial.dtype(), initial.shape(), memory}, is_on_device, *plan.buffer_of(op->result())});
  }
}

Slot State::slot_of(const Operation& variable) const {
  const Tensor& tensor = variables_.at(variable.attr(kNameAttr)).tensor;
  return {tensor.data(), tensor.shape()};
}

void State::share_with(std::vector<Buffer>& buffers) const {
  auto memory = memory_.begin();
  for (const auto& [name, variable] : variables_) buffers[variable.buffer].fix(*memory++, variable.tensor.byte_size());
}

std::unique_ptr<Stream> State::open_stream() const {
  static constexpr Limits kNone;
  std::unique_ptr<Stream> stream = device_ ? device_->open_stream() : nullptr;
  if (stream) stream->begin(kNone);
  return stream;
}

NamedTensors State::read() const {
  const auto stream = open_stream();
  NamedTensors values;
  for (const auto& [name, variable] : variables_) {
    const Tensor &own = variable.tensor, &copy = values[name] = Tensor(own.dtype(), own.shape());
    variable.is_on_device ? stream->download(own.data(), copy.data(), own.byte_size())
                          : copy_bytes(nullptr, own.data(), copy.data(), own.byte_size());
  }
  return values;
}

void State::write(const NamedTensors& values) {
  std::vector<std::pair<const Variable*, Tensor>> writes;
  for (const auto& entry : values) {
    if (!has(entry.first)) fail("there is no state variable {}", quote(entry.first));
    const Variable& variable = variables_.at(entry.first);
    writes.emplace_back(&variable, with_location(quote(entry.first), [&] {
      return cf::restored_as(Type::of(variable.tensor), entry.second);
    }));
  }
  std::unique_ptr<Stream> stream;
  for (const auto& [variable, value] : writes) {
    if (variable->is_on_device && !stream) stream = open_stream();
    variable->is_on_device ? stream->upload(value.data(), variable->tensor.data(), value.byte_size())
                           : copy_bytes(nullptr, value.data(), variable->tensor.data(), value.byte_size());
  }
  if (stream) stream->finish();
}

}  // namespace pirogue
