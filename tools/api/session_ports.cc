#include "tools/api/session_ports.h"

#include <algorithm>
#include <cstring>

#include "dialects/kernel/ops.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "support/text.h"
#include "tools/api/compiled.h"

namespace pirogue {
namespace {

/// The names that Hugging Face's exporters use. A merged decoder is told by a flag whether it has a cache.
constexpr std::string_view kPresent = "present.", kPast = "past_key_values.", kCacheFlag = "use_cache_branch";

bool is_cache(const Carry& carry) { return carry.input.starts_with(kPast); }

std::string names_of(const std::vector<Port>& ports) {
  return join(ports, [](const Port& port) { return quote(port.name); });
}

/// The axis along which the program concatenates `value`, perhaps in another dtype or on a device.
std::optional<size_t> growing_axis(const Value& value) {
  for (const auto& [user, index] : value.uses()) {
    const bool joins = user->is(kernel::kAppendOp) || user->is(tensor::kConcatOp);
    if (joins && value.type().has_rank()) return value.type().axis(user->attr(kAxisAttr));
    const Value* same = user->is(kernel::kYieldOp)                                   ? user->parent()->result(index)
                        : user->is(kernel::kToDeviceOp) || user->is(tensor::kCastOp) ? user->result()
                                                                                     : nullptr;
    if (const auto axis = same ? growing_axis(*same) : std::nullopt) return axis;
  }
  return std::nullopt;
}

std::optional<size_t> open_batch_axis(const Port& port, const Value* value) {
  if (!port.shape) return 0;
  const auto growing = value ? growing_axis(*value) : std::nullopt;
  for (size_t axis = 0; axis < port.shape->size(); ++axis) {
    if (axis == growing) continue;
    if ((*port.shape)[axis] < 0) return axis;
    // In a cache, what follows the batch is heads and positions.
    if (port.name.starts_with(kPast)) break;
  }
  return std::nullopt;
}

/// An input with no static size may be Paddle's, which takes other ranks too.
bool accepts(const Value* input, const Type& type) {
  if (!input || !input->type().has_rank() || std::ranges::none_of(input->type().dims(), &Dim::is_constant)) return true;
  return compatible(input->type(), type);
}

}  // namespace

SessionPorts::SessionPorts(Model given, std::vector<Carry> named) : model(std::move(given)), carries(std::move(named)) {
  for (const Value* input : model.compiled().program().inputs()) add_input(model.inputs()[input->index()], input);
  for (const Port& port : model.optional_inputs()) add_input(port, nullptr);
  for (const Port& output : model.outputs()) {
    output_indices_.emplace(output.name, &output - model.outputs().data());
    if (output.name.starts_with(kPresent)) {
      const std::string past = std::string(kPast) + output.name.substr(kPresent.size());
      if (has_input(past) && !is_carried(past)) carries.push_back({output.name, past});
    }
    if (std::ranges::count(carries, output.name, &Carry::output) == 0) outputs.push_back(output);
  }
  for (const Carry& carry : carries) check(carry);
  for (const Port& input : model.inputs()) {
    if (input.name == kCacheFlag && !is_carried(input.name) && std::ranges::any_of(carries, is_cache)) {
      cache_flag_ = &input;
    } else if (!is_carried(input.name)) {
      inputs.push_back(input);
    }
  }
  has_fixed_batch_ = !carries.empty() && std::ranges::none_of(carries, [&](const Carry& carry) {
    return known_inputs_.at(carry.input).batch_axis.has_value();
  });
}

void SessionPorts::add_input(const Port& port, const Value* value) {
  known_inputs_.emplace(port.name, Input{&port, value, open_batch_axis(port, value)});
}

bool SessionPorts::is_carried(const std::string& input) const {
  return std::ranges::count(carries, input, &Carry::input) > 0;
}

void SessionPorts::check(const Carry& carry) const {
  const auto& [from, to] = carry;
  if (!output_indices_.contains(from)) {
    fail("there is no output {} to carry; the model gives {}", quote(from), names_of(model.outputs()));
  }
  if (!has_input(to)) fail("there is no input {} to carry to; the model takes {}", quote(to), names_of(model.inputs()));
  if (std::ranges::count(carries, to, &Carry::input) > 1) fail("two outputs are carried to {}", quote(to));
  const Type& type = model.compiled().program().outputs()[index_of(from)]->type();
  const Input& input = known_inputs_.at(to);
  if (type.dtype() != input.port->dtype || !accepts(input.value, type)) {
    fail("output {} is {}, and cannot be carried to input {}, which is {}", quote(from), type, quote(to),
         input.value ? input.value->type() : Type::unranked(input.port->dtype));
  }
}

void SessionPorts::check(const std::string& input, const Tensor& value) const {
  const Input& known = known_inputs_.at(input);
  const Type type = Type::of(value);
  if (value.dtype() != known.port->dtype) {
    fail("input {} must have dtype {}, found {}", quote(input), known.port->dtype, type);
  }
  if (!accepts(known.value, type)) fail("input {} must be {}, found {}", quote(input), known.value->type(), type);
}

std::optional<size_t> SessionPorts::batch_axis(const std::string& input) const {
  return has_fixed_batch_ ? 0 : known_inputs_.at(input).batch_axis;
}

/// That of the input from which the carried output has it, or else of the first that has one.
int64_t SessionPorts::batch_size(const Carry& carry, const NamedTensors& given) const {
  const Program& program = model.compiled().program();
  const Type& output = program.outputs()[index_of(carry.output)]->type();
  const auto axis = static_cast<int64_t>(known_inputs_.at(carry.input).batch_axis.value_or(0));
  const Dim size = output.has_rank() && axis < output.rank() ? output.dim(axis) : Dim::unknown();
  std::optional<int64_t> first;
  for (const Value* input : program.inputs()) {
    const auto found = given.find(input->name());
    if (found == given.end()) continue;
    const Shape& shape = found->second.shape();
    const bool has_that_rank = input->type().has_rank() && input->type().rank() == std::ssize(shape);
    for (int64_t i = 0; has_that_rank && size.symbol_name() && i < std::ssize(shape); ++i) {
      if (input->type().dim(i) == size) return shape[i];
    }
    const auto batch = known_inputs_.at(input->name()).batch_axis;
    if (!first && batch && *batch < shape.size()) first = shape[*batch];
  }
  return first.value_or(1);
}

Tensor SessionPorts::first_value(const Carry& carry, const NamedTensors& given) const {
  const auto& [port, value, batch] = known_inputs_.at(carry.input);
  if (!port->shape) fail("input {} declares no shape, so its first value must be given", quote(port->name));
  Shape shape = *port->shape;
  if (batch) shape[*batch] = batch_size(carry, given);
  std::ranges::replace(shape, -1, 0);
  Tensor zeros(port->dtype, shape);
  std::memset(zeros.data(), 0, zeros.byte_size());
  return zeros;
}

void SessionPorts::add_missing(NamedTensors& given) const {
  bool has_cache = false;
  for (const Carry& carry : carries) {
    if (const auto found = given.find(carry.input); found != given.end()) {
      has_cache = has_cache || (is_cache(carry) && found->second.size() > 0);
    } else if (known_inputs_.at(carry.input).value) {
      given.emplace(carry.input, first_value(carry, given));
    }
  }
  if (!cache_flag_) return;
  const Shape shape(cache_flag_->shape ? cache_flag_->shape->size() : 1, 1);
  given.emplace(kCacheFlag, Tensor::of_ints(cache_flag_->dtype, shape, {has_cache}));
}

bool SessionPorts::is_placeholder(const Carry& carry, const Tensor& result) {
  return is_cache(carry) && !result.shape().empty() && result.shape()[0] == 0;
}

}  // namespace pirogue
