#include "executor/runtime/thunks.h"

#include "support/text.h"

namespace pirogue::runtime {
namespace {

using Kind = Thunk::Kind;

void hand_over(const Handover& handover, Frame& frame) {
  const auto& [moves, swaps] = handover;
  if (frame.in_transit.size() < moves.size()) frame.in_transit.resize(moves.size());
  for (size_t i = 0; i < moves.size(); ++i) frame.in_transit[i] = frame.slots[moves[i].first];
  for (size_t i = 0; i < moves.size(); ++i) std::swap(frame.slots[moves[i].second], frame.in_transit[i]);
  for (const auto& [a, b] : swaps) std::swap(frame.buffers[a], frame.buffers[b]);
}

bool is_true(const ValueRef& value, const Thunk& owner, Frame& frame) {
  const Slot& condition = frame[value];
  if (!condition.data) fail("the condition was never set");
  if (element_count(condition.shape) != 1) {
    fail("a condition must be one bool, found the shape {}", bracketed(condition.shape));
  }
  if (!owner.is_on_device) return *static_cast<const uint8_t*>(condition.data) != 0;
  uint8_t holds = 0;
  frame.stream->download(condition.data, &holds, sizeof holds);
  return holds != 0;
}

void run_branch(const Thunk& thunk, Frame& frame) {
  if (thunk.is_on_device && try_device_branch(thunk, frame)) return;
  const Region& taken = thunk.regions[is_true(thunk.operands[0], thunk, frame) ? 0 : 1];
  if (thunk.kernel && try_region_kernel(thunk, frame)) return;
  run_thunks(taken.thunks, frame);
  hand_over(taken.yield, frame);
}

void run_loop(const Thunk& thunk, Frame& frame) {
  const Region& body = thunk.regions[0];
  hand_over(thunk.enter, frame);
  const bool is_done = thunk.is_on_device && try_device_loop(thunk, frame, 0);
  bool again = !is_done && is_true(thunk.operands[0], thunk, frame);
  for (int64_t trips = 0; again; ++trips) {
    // The first trip often sets a carry that was unset, or gives one the shape that it then keeps.
    if (thunk.kernel && trips < 2 && try_region_kernel(thunk, frame, trips)) break;
    if (thunk.is_on_device && trips == 1 && try_device_loop(thunk, frame, trips)) break;
    if (trips >= frame.limits.max_trips || frame.limits.is_interrupted()) frame.limits.stop();
    run_thunks(body.thunks, frame);
    again = is_true(body.yielded[0], thunk, frame);
    hand_over(body.yield, frame);
  }
  hand_over(thunk.leave, frame);
}

void run_copy(const Thunk& thunk, Frame& frame) {
  const ValueRef& result = thunk.results[0];
  const Slot& from = frame[thunk.operands[0]];
  Slot& to = frame[result];
  if (thunk.kind == Kind::Copy || !from.data) return frame.buffer(result).hold_copy(from, result.element_size, to);
  const size_t bytes = element_count(from.shape) * result.element_size;
  to.shape = from.shape;
  const bool may_stay = frame.device_call && thunk.kind == Kind::ToHost && thunk.parameter >= 0;
  to.data = may_stay ? copy_to_caller(thunk.parameter, from.data, bytes, frame) : nullptr;
  if (to.data) return;
  to.data = frame.buffer(result).reserve(bytes);
  thunk.kind == Kind::ToDevice ? frame.stream->upload(from.data, to.data, bytes)
                               : frame.stream->download(from.data, to.data, bytes);
}

// Bounds that the update will refuse save too little or too much, and no harm comes of either.
void journal(const Thunk& thunk, Frame& frame) {
  const Slot& variable = frame[thunk.results[0]] = frame.read(thunk.operands[0]);
  const auto last_bound = [&](const ValueRef& bounds) {
    const int64_t count = element_count(frame.read(bounds).shape);
    int64_t bound = 0;
    if (count > 0) {
      load_elements(bounds.dtype, static_cast<std::byte*>(frame[bounds].data) + (count - 1) * bounds.element_size, 1,
                    &bound);
    }
    return bound;
  };
  const int64_t size = variable.shape[thunk.parameter];
  const auto [first, count] = slice_indices(size, last_bound(thunk.operands[1]), last_bound(thunk.operands[2]), 1);
  // An index has no end of its own.
  frame.journal.save(variable, thunk.results[0].element_size, thunk.parameter, first,
                     std::max<int64_t>(count, first < size));
}

/// From here on the call is not interrupted.
void commit(Frame& frame) {
  // A device tells of a failure only when it is waited for.
  if (frame.stream) frame.stream->finish();
  frame.limits = {};
  frame.commit = std::make_unique<ForkGuard>();
}

void set_state(const Thunk& thunk, Frame& frame) {
  const Slot &variable = frame[thunk.operands[0]], &next = frame.read(thunk.operands[1]);
  if (next.data == variable.data) return;
  copy_bytes(thunk.is_on_device ? frame.stream.get() : nullptr, next.data, variable.data,
             element_count(variable.shape) * thunk.operands[0].element_size);
}

void dispatch(const Thunk& thunk, Frame& frame) {
  if (frame.limits.is_interrupted()) frame.limits.stop();
  switch (thunk.kind) {
    case Kind::Kernel: {
      if (thunk.kernel->gives_sizes && try_sizes(thunk, frame)) return;
      Lane& lane = thunk.is_on_device ? frame.device_lane : frame.lanes[0];
      return launch_kernel(bind_kernel(thunk, frame, lane), lane);
    }
    case Kind::Copy:
    case Kind::ToDevice:
    case Kind::ToHost:
      return run_copy(thunk, frame);
    case Kind::Append:
      return run_append(thunk, frame);
    case Kind::Compact:
      return run_compact(thunk, frame);
    case Kind::If:
      return run_branch(thunk, frame);
    case Kind::While:
      return run_loop(thunk, frame);
    case Kind::Journal:
      return journal(thunk, frame);
    case Kind::Commit:
      return commit(frame);
    case Kind::SetState:
      return set_state(thunk, frame);
    default:
      return run_list_thunk(thunk, frame);
  }
}

void report(const Thunk& thunk, Clock::time_point start, Frame& frame) {
  const auto device_time = frame.stream ? frame.stream->finish(true) : std::nullopt;
  (*frame.observer)(thunk, start, device_time ? start + *device_time : Clock::now(),
                    thunk.kind == Kind::Kernel ? frame.last_prepared[thunk.id].get() : nullptr);
}

}  // namespace

// An upload is no part of a recorded graph, which so stays valid whatever the address.
void* copy_to_caller(size_t output, const void* from, size_t bytes, Frame& frame) {
  const auto& memory = frame.device_outputs[output] = frame.device_call->allocate(output, bytes);
  if (memory) frame.stream->upload(from, memory.get(), bytes);
  return memory.get();
}

void run_thunks(const std::vector<Thunk>& thunks, Frame& frame) {
  for (auto thunk = thunks.begin(); thunk != thunks.end();) {
    if (thunk->kind == Kind::Fail) throw Error(thunk->location);
    if (thunk->may_overlap) {
      thunk += static_cast<ptrdiff_t>(run_wave({thunk, thunks.end()}, frame));
      continue;
    }
    const auto start = frame.observer ? Clock::now() : Clock::time_point();
    with_location(thunk->location, [&] { dispatch(*thunk, frame); });
    if (frame.observer) report(*thunk, start, frame);
    ++thunk;
  }
}

}  // namespace pirogue::runtime
