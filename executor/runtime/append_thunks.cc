#include "executor/runtime/thunks.h"
#include "support/text.h"

namespace pirogue::runtime {
namespace {

Strided along(const Slot& slot, size_t axis) {
  return {slot.data, slot.room ? slot.room->capacity() : slot.shape[axis]};
}

Shape joined_shape(const Thunk& thunk, const Frame& frame) {
  const Shape& past = frame.read(thunk.operands[0]).shape;
  Shape joined = past;
  const size_t axis = thunk.parameter;
  for (const ValueRef& part : std::span(thunk.operands).subspan(1)) {
    const Shape& shape = frame.read(part).shape;
    bool fits = shape.size() == past.size();
    for (size_t i = 0; fits && i < shape.size(); ++i) fits = i == axis || shape[i] == past[i];
    if (!fits) {
      fail("cannot join {0}{1} and {0}{2} along axis {3}", part.dtype, bracketed(past), bracketed(shape), axis);
    }
    joined[axis] += shape[axis];
  }
  return joined;
}

/// New memory for the result, which holds operand 0.
Room move_past(const Thunk& thunk, const Shape& joined, Frame& frame) {
  const ValueRef& result = thunk.results[0];
  const size_t axis = thunk.parameter, bytes = checked_byte_size(result.dtype, joined);
  // The caller of a plain run takes the result as it is, so that must be dense.
  const Room room = thunk.is_in_loop || frame.is_in_session
                        ? std::make_shared<AppendBuffer>(joined, axis, result.element_size)
                        : std::make_shared<AppendBuffer>(joined, axis, frame.buffer(result).share(bytes));
  const Slot& past = frame[thunk.operands[0]];
  const Strided to = {room->memory().get(), room->capacity()};
  if (past.room && past.room->axis() != axis) {
    const Tensor dense = dense_copy({result.dtype, past.shape, past.room->memory()}, past.room);
    copy_along(past.shape, axis, result.element_size, {dense.data(), past.shape[axis]}, to);
  } else {
    copy_along(past.shape, axis, result.element_size, along(past, axis), to);
  }
  return room;
}

}  // namespace

void run_append(const Thunk& thunk, Frame& frame) {
  const size_t axis = thunk.parameter;
  Shape joined = joined_shape(thunk, frame);
  const Slot& past = frame[thunk.operands[0]];
  Slot& result = frame[thunk.results[0]];
  int64_t length = past.shape[axis];
  result.room = nullptr;
  const bool fits = past.room && past.room->axis() == axis && past.room->try_extend(length, joined[axis]);
  Room room = fits ? past.room : move_past(thunk, joined, frame);
  result = {room->memory().get(), std::move(joined), room};
  for (const ValueRef& part : std::span(thunk.operands).subspan(1)) {
    const Slot& slot = frame[part];
    copy_along(slot.shape, axis, part.element_size, along(slot, axis), along(result, axis), length);
    length += slot.shape[axis];
  }
}

void run_compact(const Thunk& thunk, Frame& frame) {
  const ValueRef& result = thunk.results[0];
  const Slot& from = frame[thunk.operands[0]];
  Slot& to = frame[result];
  // A value in a buffer is copied, since the buffer may be reused once its own readers are done.
  if (!from.room && thunk.operands[0].buffer != kNone) {
    return frame.buffer(result).hold_copy(from, result.element_size, to);
  }
  to.shape = from.shape;
  to.data = from.data;
  if (!from.room || from.room->is_dense(from.shape)) return;
  const size_t axis = from.room->axis();
  to.data = frame.buffer(result).reserve(element_count(from.shape) * result.element_size);
  copy_along(from.shape, axis, result.element_size, along(from, axis), along(to, axis));
}

}  // namespace pirogue::runtime
