#include "executor/runtime/state.h"

#include "support/saved_tensor.h"
#include "support/text.h"

namespace pirogue::runtime {

State::State(const std::vector<Global>& variables, const Device* device) : device_(device) {
  for (const auto& [name, value, elements, is_on_device] : variables) {
    if (!elements.has_data()) fail("the state is missing: this program was printed without it");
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
    const Tensor &own = variable.tensor, &given = entry.second;
    const Tensor& value = writes.emplace_back(&variable, as_declared(own.dtype(), own.shape(), given)).second;
    if (value.dtype() != own.dtype() || value.shape() != own.shape()) {
      fail("{}: the program declares {}{}, but is given {}{}", quote(entry.first), own.dtype(), bracketed(own.shape()),
           given.dtype(), bracketed(given.shape()));
    }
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
