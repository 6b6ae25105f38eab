#include "executor/runtime/device_flow.h"

#include <algorithm>
#include <utility>

#include "dialects/kernel/residence.h"

namespace pirogue {
namespace {

/// A region inside one that is being recorded has no host to fall back on, and so fails that one too.
bool try_recording(Frame& frame, const std::function<void()>& record) {
  if (frame.stream->is_recording()) {
    record();
    return true;
  }
  std::vector<Buffer> buffers = frame.buffers;
  const Observer* observer = std::exchange(frame.observer, nullptr);
  bool is_recorded = true;
  try {
    record();
  } catch (const Error&) {
    // A buffer that grew may have held a value that the host's course still reads.
    frame.buffers = std::move(buffers);
    is_recorded = false;
  }
  frame.observer = observer;
  return is_recorded;
}

/// So that none overwrites what a later one reads.
std::vector<Copy> in_safe_order(std::vector<Copy> copies) {
  for (auto rest = copies.begin(); rest != copies.end(); ++rest) {
    const auto next = std::find_if(rest, copies.end(), [&](const Copy& copy) {
      return std::ranges::count(rest, copies.end(), static_cast<const void*>(copy.to), &Copy::from) == 0;
    });
    if (next == copies.end()) fail("its carries change places");
    std::iter_swap(rest, next);
  }
  return copies;
}

}  // namespace

std::unique_ptr<DeviceFlow> DeviceFlow::of(const Operation& op, FrameLayout& layout) {
  return kernel::runs_on_device(op) ? std::make_unique<DeviceFlow>(op, layout) : nullptr;
}

DeviceFlow::DeviceFlow(const Operation& op, FrameLayout& layout) : op_(op), condition_(layout.slot_of(op.operand(0))) {
  for (const Value* target : op.has(Trait::Loop) ? op.region().arguments() : op.results()) {
    targets_.push_back({layout.slot_of(target), layout.buffer_of(target), size_of(target->dtype())});
  }
  for (const auto& region : op.regions()) {
    std::vector<size_t>& slots = yielded_.emplace_back();
    for (const Value* value : region->terminator().operands()) slots.push_back(layout.slot_of(value));
  }
}

const void* DeviceFlow::condition_in(const Frame& frame, size_t slot) const {
  const auto& [data, shape] = frame.slots[slot];
  if (!data || element_count(shape) != 1) fail("its condition is not one bool");
  return data;
}

std::vector<Copy> DeviceFlow::copies_from(const Frame& frame, size_t region) const {
  const std::span yielded = std::span(yielded_[region]).last(targets_.size());
  std::vector<Copy> copies;
  for (size_t i = 0; i < targets_.size(); ++i) {
    const Slot &from = frame.slots[yielded[i]], &to = frame.slots[targets_[i].slot];
    if (!from.data || !to.data || from.shape != to.shape) fail("its shapes depend on its course");
    const size_t bytes = element_count(to.shape) * targets_[i].element_size;
    if (from.data != to.data && bytes > 0) copies.push_back({from.data, to.data, bytes});
  }
  return copies;
}

bool DeviceFlow::try_branch(Frame& frame, const Sequence& then, const Sequence& otherwise) const {
  const auto copy_results = [&](size_t region) {
    for (const Copy& copy : copies_from(frame, region)) frame.stream->copy(copy);
  };
  const auto record_then = [&] {
    then.run(frame);
    for (size_t i = 0; i < targets_.size(); ++i) {
      const auto& [slot, buffer, element_size] = targets_[i];
      const Shape& shape = frame.slots[yielded_[0][i]].shape;
      frame.slots[slot] = {frame.buffers[buffer].reserve(element_count(shape) * element_size), shape};
    }
    copy_results(0);
  };
  const auto record_otherwise = [&] {
    otherwise.run(frame);
    copy_results(1);
  };
  return try_recording(frame,
                       [&] { frame.stream->branch(condition_in(frame, condition_), record_then, record_otherwise); });
}

bool DeviceFlow::try_loop(Frame& frame, const Sequence& body, int64_t trips_made) const {
  const auto record_trip = [&] {
    body.run(frame);
    return TripEnd{condition_in(frame, yielded_[0][0]), in_safe_order(copies_from(frame, 0))};
  };
  return try_recording(frame, [&] {
    frame.stream->loop(op_, trips_made > 0 ? nullptr : condition_in(frame, condition_), trips_made, record_trip);
  });
}

}  // namespace pirogue
