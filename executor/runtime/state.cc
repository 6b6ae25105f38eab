#include "executor/runtime/state.h"

#include "support/saved_tensor.h"
#include "support/text.h"

namespace pirogue::runtime {

State::State(const std::vector<Global>& variables, const Device* device) : device_(device) {
  for (const auto& [name, value, elements, is_on_device] : variables) {
    if (!elements.has_data()) {
      variables_.emplace(name, Variable{Tensor(elements.dtype(), elements.shape(), nullptr), is_on_device, value});
      continue;
    }
    const Tensor initial = elements.load();
    Tensor own = is_on_device ? Tensor(initial.dtype(), initial.shape(), device->upload(initial))
                              : Tensor::copy_of(initial.dtype(), initial.shape(), initial.data());
    variables_.emplace(name, Variable{std::move(own), is_on_device, value});
  }
}

State State::copy() const {
  State other = *this;
  for (auto& [name, elements] : read()) {
    Variable& variable = other.variables_.at(name);
    variable.tensor =
        variable.is_on_device ? Tensor(elements.dtype(), elements.shape(), device_->upload(elements)) : elements;
  }
  return other;
}

void State::check_not_corrupt() const {
  if (is_corrupt_) fail("an earlier call failed while it was changing the state; load the model again");
}

void State::check_has_memory() const {
  for (const auto& [name, variable] : variables_) {
    if (!variable.tensor.has_data()) fail("the state is missing: this program was printed without it");
  }
}

State::Variable& State::variable_for(const std::string& name, const Tensor& value) {
  const auto found = variables_.find(name);
  if (found == variables_.end()) fail("there is no state variable {}", quote(name));
  if (const Tensor& own = found->second.tensor; value.dtype() != own.dtype() || value.shape() != own.shape()) {
    fail("{}: the program declares {}{}, but is given {}{}", quote(name), own.dtype(), bracketed(own.shape()),
         value.dtype(), bracketed(value.shape()));
  }
  return found->second;
}

void State::borrow(const NamedTensors& tensors) {
  for (const auto& [name, tensor] : tensors) {
    Variable& variable = variable_for(name, tensor);
    if (variable.is_on_device) fail("the variable {} is on a device", quote(name));
    variable.tensor = tensor;
  }
}

void State::share_with(Frame& frame) const {
  for (const auto& [name, variable] : variables_) {
    frame[variable.value] = {variable.tensor.data(), variable.tensor.shape()};
    frame.buffer(variable.value).fix(variable.tensor.shared_data(), variable.tensor.byte_size());
  }
}

std::unique_ptr<Stream> State::open_stream() const {
  static constexpr Limits kNoLimits;
  std::unique_ptr<Stream> stream = device_ ? device_->open_stream() : nullptr;
  if (stream) stream->begin(kNoLimits);
  return stream;
}

NamedTensors State::read() const {
  const auto stream = open_stream();
  NamedTensors values;
  for (const auto& [name, variable] : variables_) {
    if (!variable.tensor.has_data()) continue;
    const Tensor &own = variable.tensor, &copy = values[name] = Tensor(own.dtype(), own.shape());
    variable.is_on_device ? stream->download(own.data(), copy.data(), own.byte_size())
                          : copy_bytes(nullptr, own.data(), copy.data(), own.byte_size());
  }
  return values;
}

void State::write(const NamedTensors& values) {
  check_has_memory();
  std::vector<std::pair<const Variable*, Tensor>> writes;
  for (const auto& [name, given] : values) {
    const Tensor& own = has(name) ? variables_.at(name).tensor : given;
    const Tensor value = as_declared(own.dtype(), own.shape(), given);
    writes.emplace_back(&variable_for(name, value), value);
  }
  std::unique_ptr<Stream> stream;
  for (const auto& [variable, value] : writes) {
    if (variable->is_on_device && !stream) stream = open_stream();
    variable->is_on_device ? stream->upload(value.data(), variable->tensor.data(), value.byte_size())
                           : copy_bytes(nullptr, value.data(), variable->tensor.data(), value.byte_size());
  }
  if (stream) stream->finish();
}

}  // namespace pirogue::runtime
