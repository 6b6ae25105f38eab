#include <algorithm>
#include <utility>

#include "executor/runtime/thunks.h"

namespace pirogue::runtime {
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
    // A buffer that grew may have held a value that the host's run of it still reads.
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
    if (next == copies.end()) fail("its carries are swapped");
    std::iter_swap(rest, next);
  }
  return copies;
}

const void* condition_of(const Slot& slot) {
  if (!slot.data || element_count(slot.shape) != 1) fail("its condition is not one bool");
  return slot.data;
}

/// From the last values that `region` yields.
std::vector<Copy> copies_to(const std::vector<ValueRef>& targets, const Region& region, Frame& frame) {
  const std::span yielded = std::span(region.yielded).last(targets.size());
  std::vector<Copy> copies;
  for (size_t i = 0; i < targets.size(); ++i) {
    const Slot &from = frame[yielded[i]], &to = frame[targets[i]];
    if (!from.data || !to.data || from.shape != to.shape) fail("its shapes depend on the path taken");
    const size_t bytes = element_count(to.shape) * targets[i].element_size;
    if (from.data != to.data && bytes > 0) copies.push_back({from.data, to.data, bytes});
  }
  return copies;
}

}  // namespace

bool try_device_branch(const Thunk& thunk, Frame& frame) {
  const auto record = [&](const Region& region, bool allocates) {
    run_thunks(region.thunks, frame);
    for (size_t i = 0; allocates && i < thunk.results.size(); ++i) {
      const ValueRef& result = thunk.results[i];
      const Shape& shape = frame[region.yielded[i]].shape;
      frame[result] = {frame.buffer(result).reserve(element_count(shape) * result.element_size), shape};
    }
    for (const Copy& copy : copies_to(thunk.results, region, frame)) frame.stream->copy(copy);
  };
  return try_recording(frame, [&] {
    frame.stream->branch(
        condition_of(frame[thunk.operands[0]]), [&] { record(thunk.regions[0], true); },
        [&] { record(thunk.regions[1], false); });
  });
}

bool try_device_loop(const Thunk& thunk, Frame& frame, int64_t trips_made) {
  const Region& body = thunk.regions[0];
  const auto record_trip = [&] {
    run_thunks(body.thunks, frame);
    return TripEnd{condition_of(frame[body.yielded[0]]), in_safe_order(copies_to(body.arguments, body, frame))};
  };
  return try_recording(frame, [&] {
    const void* condition = trips_made > 0 ? nullptr : condition_of(frame[thunk.operands[0]]);
    frame.stream->loop(thunk.path, condition, trips_made, record_trip);
  });
}

}  // namespace pirogue::runtime
