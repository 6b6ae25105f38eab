#include <algorithm>
#include <bit>
#include <utility>

#include "executor/runtime/thunks.h"
#include "support/memory.h"

namespace pirogue::runtime {
namespace {

/// More elements than any shape depends on. Inference refuses a longer list by its shape.
constexpr int64_t kMaxSizeElements = 256;

void append_elements(const ValueRef& input, const Slot& slot, Ints& to) {
  const int64_t count = std::min(element_count(slot.shape), kMaxSizeElements);
  to.resize(to.size() + count);
  load_elements(input.dtype, slot.data, count, to.data() + to.size() - count);
}

/// Appends the arguments of the shape function. Gives where the elements begin.
size_t append_arguments(const KernelCall& call, const Frame& frame, Ints& to) {
  for (const ValueRef& input : call.inputs) {
    if (input.is_packed()) continue;
    const Shape& shape = frame.read(input).shape;
    to.push_back(std::ssize(shape));
    for (const int64_t size : shape) to.push_back(size);
  }
  const size_t first_element = to.size();
  for (const size_t i : call.size_inputs) append_elements(call.inputs[i], frame.slots[call.inputs[i].slot], to);
  return first_element;
}

// Bounds that move with a loop's counter mostly keep their distance.
void replace_bounds_by_counts(const KernelCall& call, const Shape& shape, size_t first, Ints& key) {
  const size_t count = call.slice_axes.size();
  const int64_t rank = std::ssize(shape);
  const auto is_outside = [&](int64_t axis) { return axis < -rank || axis >= rank; };
  if (key.size() != first + 2 * count || std::ranges::any_of(call.slice_axes, is_outside)) return;
  for (size_t i = 0; i < count; ++i) {
    int64_t& start = key[first + i];
    start = slice_indices(shape[(call.slice_axes[i] + rank) % rank], start, key[first + count + i], call.slice_steps[i])
                .second;
  }
  key.resize(first + count);
}

/// Where all the growing axes agree, only the power of two above their length matters.
void replace_lengths_by_bounds(const KernelCall& call, Ints& key) {
  const auto for_each_length = [&](const auto& visit) {
    for (size_t i = 0, rank_at = 1; i < call.inputs.size(); ++i) {
      if (call.inputs[i].is_packed()) continue;
      // A length of 1 may be broadcast.
      if (const int64_t axis = call.growing_axes[i]; axis >= 0 && key[rank_at + 1 + axis] != 1) {
        visit(key[rank_at + 1 + axis]);
      }
      rank_at += key[rank_at] + 1;
    }
  };
  int64_t shortest = INT64_MAX, longest = 0;
  for_each_length([&](int64_t length) {
    shortest = std::min(shortest, length);
    longest = std::max(longest, length);
  });
  if (shortest != longest || longest == 0) return;
  for_each_length(
      [](int64_t& length) { length = -static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length))); });
}

std::vector<Shaped> input_shapes(const KernelCall& call, const Frame& frame) {
  std::vector<Shaped> values;
  for (const ValueRef& input : call.inputs) {
    values.push_back({input.is_packed() ? Shape() : frame.slots[input.slot].shape});
  }
  for (const size_t i : call.size_inputs) {
    append_elements(call.inputs[i], frame.slots[call.inputs[i].slot], values[i].elements.emplace());
  }
  return values;
}

/// Into the frame's registers.
bool evaluate_shapes(const KernelCall& call, Frame& frame) {
  frame.arguments.clear();
  append_arguments(call, frame, frame.arguments);
  return call.shape_function && call.shape_function->evaluate(frame.arguments, frame.registers);
}

std::vector<Shaped> all_shapes(const Thunk& thunk, Frame& frame) {
  const KernelCall& call = *thunk.kernel;
  if (!evaluate_shapes(call, frame)) {
    std::vector<Shaped> values = input_shapes(call, frame);
    frame.is_inferring = true;
    frame.kernels->infer(thunk, values);
    frame.is_inferring = false;
    return values;
  }
  std::vector<Shaped> values = call.registers;
  for (auto& [shape, elements] : values) {
    for (int64_t& size : shape) size = frame.registers[size];
    if (elements) std::ranges::transform(*elements, elements->begin(), [&](int64_t at) { return frame.registers[at]; });
  }
  return values;
}

void prepare_kernel(const Thunk& thunk, Frame& frame, Prepared& prepared) {
  const KernelCall& call = *thunk.kernel;
  prepared.values = all_shapes(thunk, frame);
  size_t largest = 0;
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const size_t bytes = checked_byte_size(call.outputs[i].dtype, prepared.values[call.output_indices[i]].shape);
    largest = std::max(largest, prepared.output_bytes.emplace_back(bytes));
  }
  if (call.symbol.empty() || largest == 0) return;
  // Preparing a kernel may itself take time and memory in proportion to its result.
  const auto budget = BudgetScope::current();
  if (!thunk.is_on_device && !call.is_in_place && budget && largest > budget->limit()) require_budget(largest);
  prepared.launch = frame.kernels->prepare(thunk, prepared.values, frame.stream.get());
}

/// Prepares once for each set of shapes; after that, a run only compares a few integers.
const Prepared& find_or_prepare(const Thunk& thunk, Frame& frame) {
  const KernelCall& call = *thunk.kernel;
  Ints& key = frame.key;
  key.assign(1, static_cast<int64_t>(thunk.id));
  const size_t first_element = append_arguments(call, frame, key);
  if (!call.slice_axes.empty()) replace_bounds_by_counts(call, frame[call.inputs[0]].shape, first_element, key);
  // An observer is told the exact shapes.
  if (!call.growing_axes.empty() && !frame.observer) replace_lengths_by_bounds(call, key);

  std::shared_ptr<Prepared>& last = frame.last_prepared[thunk.id];
  if (last && last->key == key) return *last;
  last = frame.cache.find(key);
  if (last) return *last;

  const ForkGuard guard;
  const auto prepared = std::make_shared<Prepared>(Prepared{key});
  if (thunk.kind == Thunk::Kind::Kernel) {
    prepare_kernel(thunk, frame, *prepared);
  } else {
    prepared->launch = frame.kernels->prepare(thunk, input_shapes(call, frame), nullptr);
  }
  frame.cache.add(last = prepared);
  return *last;
}

void set_inputs(const KernelCall& call, const Frame& frame, Lane& lane) {
  lane.inputs.clear();
  lane.outputs.clear();
  for (const ValueRef& input : call.inputs) {
    lane.inputs.push_back(input.is_packed() ? nullptr : frame.slots[input.slot].data);
  }
  lane.extents.assign(call.growing_axes.size(), {});
  for (size_t i = 0; i < call.growing_axes.size(); ++i) {
    if (call.growing_axes[i] < 0) continue;
    const Slot& slot = frame.slots[call.inputs[i].slot];
    const int64_t length = slot.shape[call.growing_axes[i]];
    lane.extents[i] = {length, slot.room ? slot.room->capacity() : length};
  }
}

}  // namespace

const Prepared& bind_kernel(const Thunk& thunk, Frame& frame, Lane& lane) {
  const KernelCall& call = *thunk.kernel;
  const Prepared& prepared = find_or_prepare(thunk, frame);
  set_inputs(call, frame, lane);
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    Slot& slot = frame[call.outputs[i]];
    slot.shape = prepared.values[call.output_indices[i]].shape;
    slot.data = call.is_in_place && i == 0 ? const_cast<void*>(lane.inputs[0])
                                           : frame.buffer(call.outputs[i]).reserve(prepared.output_bytes[i]);
    lane.outputs.push_back(slot.data);
  }
  return prepared;
}

void launch_kernel(const Prepared& prepared, Lane& lane) {
  if (!prepared.launch.run) return;
  // oneDNN generates some code only when it first runs.
  std::optional<ForkGuard> guard;
  if (!std::exchange(prepared.has_run, true)) guard.emplace();
  prepared.launch.run({.inputs = lane.inputs,
                       .outputs = lane.outputs,
                       .scratch = lane.scratch.reserve(prepared.launch.scratch_bytes),
                       .extents = lane.extents});
}

bool try_sizes(const Thunk& thunk, Frame& frame) {
  const KernelCall& call = *thunk.kernel;
  if (!evaluate_shapes(call, frame)) return false;
  const auto& [shape, elements] = call.registers[call.output_indices[0]];
  Slot& slot = frame[call.outputs[0]];
  slot.shape.assign(shape.size(), std::ssize(*elements));
  slot.data = frame.buffer(call.outputs[0]).reserve(elements->size() * sizeof(int64_t));
  std::ranges::transform(*elements, static_cast<int64_t*>(slot.data), [&](int64_t at) { return frame.registers[at]; });
  return true;
}

bool try_region_kernel(const Thunk& thunk, Frame& frame, int64_t trips_made) {
  const KernelCall& call = *thunk.kernel;
  const auto is_unset_or_has_room = [&](const ValueRef& input) {
    return !input.is_packed() && (!frame[input].data || frame[input].room);
  };
  if (std::ranges::any_of(call.inputs, is_unset_or_has_room)) return false;
  const Launch& launch = find_or_prepare(thunk, frame).launch;
  if (!launch.run) return false;

  Lane& lane = frame.lanes[0];
  set_inputs(call, frame, lane);
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const ValueRef& output = call.outputs[i];
    Slot& slot = frame[output];
    if (thunk.kind == Thunk::Kind::If) {
      slot.shape = launch.output_shapes[i];
      slot.room = nullptr;
      slot.data = frame.buffer(output).reserve(element_count(slot.shape) * output.element_size);
    }
    lane.outputs.push_back(slot.data);
  }
  launch.run({lane.inputs, lane.outputs, lane.scratch.reserve(launch.scratch_bytes), &frame.limits, trips_made});
  return true;
}

}  // namespace pirogue::runtime
