#include "tools/api/session.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "dialects/kernel/ops.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "executor/offsets.h"
#include "executor/runtime/runner.h"
#include "support/text.h"
#include "tools/api/compiled.h"

namespace pirogue {
namespace {

/// The names that Hugging Face's exporters use. A merged decoder is told by a flag whether it has a cache.
constexpr std::string_view kPresent = "present.", kPast = "past_key_values.";
const std::string kHasCache = "use_cache_branch";

/// The value of an input between calls. Its elements never change, so sessions may share them.
struct Held {
  /// With gaps, if it has room.
  Tensor tensor;
  runtime::Room room;
};

/// Roughly what each axis of an input is for.
struct Axes {
  std::optional<size_t> growing, batch;
};

const Port* find_port(const std::vector<Port>& ports, const std::string& name) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  return found == ports.end() ? nullptr : &*found;
}

std::string names_of(const std::vector<Port>& ports) {
  return join(ports, [](const Port& port) { return quote(port.name); });
}

/// The axis along which the program extends `value`, here or on a device.
std::optional<size_t> joined_axis(const Value& value) {
  for (const auto& [user, index] : value.uses()) {
    const bool extends = user->is(kernel::kAppendOp) || user->is(tensor::kConcatOp);
    if (index == 0 && extends && value.type().has_rank()) return value.type().axis(user->attr(kAxisAttr));
    if (const auto axis = user->is(kernel::kToDeviceOp) ? joined_axis(*user->result()) : std::nullopt) return axis;
  }
  return std::nullopt;
}

Axes axes_of(const Port& port, const Program& program) {
  const auto input = std::ranges::find(program.inputs(), port.name, &Value::name);
  Axes axes = {input == program.inputs().end() ? std::nullopt : joined_axis(**input)};
  for (size_t axis = port.shape ? port.shape->size() : 0; axis-- > 0;) {
    if ((*port.shape)[axis] < 0 && axis != axes.growing) axes.batch = axis;
  }
  return axes;
}

/// Moves `held` to new memory with room, in which row `i` on the axis `batch` is its row `rows[i]`.
Held gather_rows(const Held& held, size_t batch, const Ints& rows) {
  const DType dtype = held.tensor.dtype();
  const size_t element_size = size_of(dtype);
  Shape shape = held.tensor.shape();
  const int64_t old_rows = std::exchange(shape[batch], std::ssize(rows));
  const bool keeps_room = held.room && held.room->axis() > batch;
  const Tensor from = held.room && !keeps_room ? dense_copy(held.tensor, held.room) : held.tensor;
  checked_byte_size(dtype, shape);
  Held moved = {.room = keeps_room ? std::make_shared<runtime::AppendBuffer>(shape, held.room->axis(), element_size)
                                   : nullptr};
  moved.tensor = keeps_room ? Tensor(dtype, shape, moved.room->memory()) : Tensor(dtype, shape);

  // One row, with the batch axis kept, so that a dense one has an axis to be copied along.
  Shape row(shape.begin() + static_cast<ptrdiff_t>(batch), shape.end());
  row[0] = 1;
  const size_t axis = keeps_room ? held.room->axis() - batch : 0;
  const auto row_at = [&](const Tensor& tensor, const runtime::Room& room, int64_t index) {
    Shape stored = row;
    if (keeps_room) stored[axis] = room->capacity();
    return runtime::Strided{tensor.data() + index * element_count(stored) * element_size, stored[axis]};
  };
  for (int64_t outer = 0; outer < element_count(std::span(shape).first(batch)); ++outer) {
    for (int64_t i = 0; i < shape[batch]; ++i) {
      copy_along(row, axis, element_size, row_at(from, held.room, outer * old_rows + rows[i]),
                 row_at(moved.tensor, moved.room, outer * shape[batch] + i));
    }
  }
  return moved;
}

/// Moves a cache that is full. A call would move them all, and hold the old ones too until it ends.
void make_room(Held& held) {
  if (!held.room) return;
  const Tensor& tensor = held.tensor;
  const size_t axis = held.room->axis(), element_size = size_of(tensor.dtype());
  if (tensor.shape()[axis] < held.room->capacity()) return;
  const auto room = std::make_shared<runtime::AppendBuffer>(tensor.shape(), axis, element_size);
  runtime::copy_along(tensor.shape(), axis, element_size, {tensor.data(), held.room->capacity()},
                      {room->memory().get(), room->capacity()});
  held = {Tensor(tensor.dtype(), tensor.shape(), room->memory()), room};
}

}  // namespace

struct Session::Shared {
  Shared(Model given, std::vector<Carry> all)
      : model(std::move(given)), carries(std::move(all)), variables(variants().copy_state()) {
    for (const Port& output : model.outputs()) {
      const std::string past =
          output.name.starts_with(kPresent) ? std::string(kPast) + output.name.substr(kPresent.size()) : "";
      if (find_input(past) && !is_carried(past)) carries.push_back({output.name, past});
      if (std::ranges::count(carries, output.name, &Carry::output) == 0) outputs.push_back(output);
    }
    std::ranges::for_each(carries, [&](const Carry& carry) { check(carry); });
    std::ranges::copy_if(model.inputs(), std::back_inserter(inputs),
                         [&](const Port& input) { return !is_carried(input.name); });
  }

  const Variants& variants() const { return *model.compiled().variants; }
  bool is_carried(const std::string& input) const { return std::ranges::count(carries, input, &Carry::input) > 0; }

  const Port* find_input(const std::string& name) const {
    const Port* port = find_port(model.inputs(), name);
    return port ? port : find_port(model.optional_inputs(), name);
  }

  size_t index_of(const std::string& output) const {
    return find_port(model.outputs(), output) - model.outputs().data();
  }

  void check(const Carry& carry) const {
    const Port *from = find_port(model.outputs(), carry.output), *to = find_input(carry.input);
    if (!from)
      fail("there is no output {} to carry; the model gives {}", quote(carry.output), names_of(model.outputs()));
    if (!to) fail("there is no input {} to carry to; the model takes {}", quote(carry.input), names_of(model.inputs()));
    if (std::ranges::count(carries, carry.input, &Carry::input) > 1)
      fail("two outputs are carried to {}", quote(carry.input));
    if (from->dtype != to->dtype) {
      fail("output {} is {}, and cannot be carried to input {}, which is {}", quote(from->name), from->dtype,
           quote(to->name), to->dtype);
    }
  }

  /// Of the first input that has one.
  int64_t batch_size(const NamedTensors& given) const {
    for (const Port& port : model.inputs()) {
      const auto found = given.find(port.name);
      const auto axis = found == given.end() ? std::nullopt : axes_of(port, model.compiled().program()).batch;
      if (axis && *axis < found->second.shape().size()) return found->second.shape()[*axis];
    }
    return 1;
  }

  Tensor first_value(const Port& port, const NamedTensors& given) const {
    if (!port.shape) fail("input {} declares no shape, so its first value must be given", quote(port.name));
    Shape shape = *port.shape;
    if (const auto batch = axes_of(port, model.compiled().program()).batch) shape[*batch] = batch_size(given);
    std::ranges::replace(shape, -1, 0);
    Tensor zeros(port.dtype, shape);
    std::memset(zeros.data(), 0, zeros.byte_size());
    return zeros;
  }

  /// Adds to `given` what the session holds, and the first values of the rest.
  void complete(NamedTensors& given, runtime::SessionCall& call) {
    for (auto& [name, value] : held) {
      if (given.contains(name)) continue;
      make_room(value);
      given.emplace(name, value.tensor);
      if (value.room) call.input_rooms.emplace(name, value.room);
    }
    bool has_cache = false;
    for (const auto& [output, input] : carries) {
      call.output_rooms[index_of(output)] = nullptr;
      const Port* required = given.contains(input) ? nullptr : find_port(model.inputs(), input);
      if (required) given.emplace(input, first_value(*required, given));
      has_cache = has_cache || (input.starts_with(kPast) && given.contains(input) && given.at(input).size() > 0);
    }
    if (const Port* flag = given.contains(kHasCache) ? nullptr : find_port(model.inputs(), kHasCache)) {
      given.emplace(kHasCache,
                    Tensor::of_ints(flag->dtype, Shape(flag->shape ? flag->shape->size() : 1, 1), {has_cache}));
    }
  }

  /// What is held after a call. `given` are the caller's own inputs, which are only borrowed.
  std::map<std::string, Held> held_after(const NamedTensors& given, const std::vector<Tensor>& results,
                                         const runtime::SessionCall& call) const {
    std::map<std::string, Held> next = held;
    for (const auto& [output, input] : carries) {
      const Tensor& result = results[index_of(output)];
      // A merged decoder gives a cache with no batch for the cross-attention's, which stays as it is.
      const bool stays = input.starts_with(kPast) && !result.shape().empty() && result.shape()[0] == 0;
      if (!stays) next[input] = {result, call.output_rooms.at(index_of(output))};
      if (stays && given.contains(input)) next[input] = {runtime::dense_copy(given.at(input), nullptr)};
    }
    return next;
  }

  Model model;
  std::vector<Carry> carries;
  std::vector<Port> inputs, outputs;
  runtime::State variables;
  std::map<std::string, Held> held;
  Turn turn;
};

Session::Session(Model model, const std::vector<Carry>& carries)
    : shared_(std::make_shared<Shared>(std::move(model), carries)) {}

const std::vector<Carry>& Session::carries() const { return shared_->carries; }
const std::vector<Port>& Session::inputs() const { return shared_->inputs; }
const std::vector<Port>& Session::outputs() const { return shared_->outputs; }

std::vector<Tensor> Session::run(const NamedTensors& inputs, const Limits& limits) const {
  Shared& s = *shared_;
  const std::scoped_lock turn(s.turn);
  const BudgetScope counted(s.model.compiled().budget, [&] { s.variants().trim(); });
  // An input that names a variable sets it before the call, which may then fail.
  const bool sets_variables =
      std::ranges::any_of(inputs, [&](const auto& entry) { return s.variables.has(entry.first); });
  std::optional<runtime::State> trial = sets_variables ? std::optional(s.variables.copy()) : std::nullopt;
  runtime::SessionCall call = {trial ? &*trial : &s.variables};
  NamedTensors all = inputs;
  s.complete(all, call);
  const std::vector<Tensor> results = s.variants().run(all, {}, limits, &call);

  std::vector<Tensor> outputs;
  for (const Port& port : s.outputs) {
    const size_t i = s.index_of(port.name);
    outputs.push_back(are_stale_offsets(s.model.compiled().program(), results, i) ? Tensor(port.dtype, {0})
                                                                                  : results[i]);
  }
  auto next = s.held_after(inputs, results, call);
  const ForkGuard guard;
  s.held = std::move(next);
  if (trial) s.variables = std::move(*trial);
  return outputs;
}

NamedTensors Session::state() const {
  const std::scoped_lock turn(shared_->turn);
  shared_->variables.check_not_corrupt();
  NamedTensors values = shared_->variables.read();
  for (const auto& [name, value] : shared_->held) values[name] = dense_copy(value.tensor, value.room);
  return values;
}

void Session::set_state(const NamedTensors& values) const {
  Shared& s = *shared_;
  const std::scoped_lock turn(s.turn);
  const BudgetScope counted(s.model.compiled().budget);
  std::map<std::string, Held> next = s.held;
  NamedTensors variables;
  for (const auto& [name, value] : values) {
    const Port* port = s.find_input(name);
    if (!port && !s.variables.has(name)) fail("there is no input or state variable {}", quote(name));
    if (port && value.dtype() != port->dtype)
      fail("input {} must have dtype {}, found {}", quote(name), port->dtype, value.dtype());
    if (!value.has_data()) fail("{} has no elements", quote(name));
    port ? void(next[name] = {runtime::dense_copy(value, nullptr)}) : void(variables.emplace(name, value));
  }
  const ForkGuard guard;
  s.variables.write(variables);
  s.held = std::move(next);
}

void Session::reset() const {
  const std::scoped_lock turn(shared_->turn);
  runtime::State fresh = shared_->variants().copy_state();
  const ForkGuard guard;
  shared_->variables = std::move(fresh);
  shared_->held.clear();
}

Session Session::fork() const {
  const std::scoped_lock turn(shared_->turn);
  const BudgetScope counted(shared_->model.compiled().budget);
  const auto other = std::make_shared<Shared>(shared_->model, shared_->carries);
  other->variables = shared_->variables.copy();
  other->held = shared_->held;
  return Session(other);
}

void Session::reorder(const Ints& rows) const {
  Shared& s = *shared_;
  const std::scoped_lock turn(s.turn);
  const BudgetScope counted(s.model.compiled().budget, [&] { s.variants().trim(); });
  std::map<std::string, Held> next = s.held;
  for (auto& [name, value] : next) {
    const Axes axes = axes_of(*s.find_input(name), s.model.compiled().program());
    const size_t batch = axes.batch.value_or(0);
    if (batch >= value.tensor.shape().size() || batch == axes.growing) continue;
    const int64_t count = value.tensor.shape()[batch];
    for (const int64_t row : rows) {
      if (row < 0 || row >= count) fail("there is no row {} in {}, whose batch has {}", row, quote(name), count);
    }
    if (rows != tensor::iota(0, count)) value = gather_rows(value, batch, rows);
  }
  const ForkGuard guard;
  s.held = std::move(next);
}

}  // namespace pirogue
