#include <algorithm>
#include <utility>

#include "executor/runtime/tensor_list.h"
#include "executor/runtime/thunks.h"
#include "support/text.h"

namespace pirogue::runtime {
namespace {

using Kind = Thunk::Kind;

int64_t integer(const ValueRef& value, const Frame& frame) {
  const auto& [data, shape, room] = frame.read(value);
  if (element_count(shape) != 1) fail("an index must be one integer, found the shape {}", bracketed(shape));
  int64_t number = 0;
  load_elements(value.dtype, data, 1, &number);
  return number;
}

/// Sets the shape of the joined tensor and the sizes of its parts, and gives the axis counted from the front.
int64_t measure_parts(const Thunk& thunk, const TensorList& parts, Shape& joined, int64_t* sizes) {
  const bool stacks = thunk.kind == Kind::ListStack;
  const Shape& first = parts.at(0).shape;
  const int64_t given = thunk.parameter, rank = std::ssize(first) + stacks, axis = given < 0 ? given + rank : given;
  if (axis < 0 || axis >= rank) fail("axis {} is outside items of the shape {}", given, bracketed(first));
  joined = first;
  if (stacks) joined.insert(joined.begin() + axis, 1);
  joined[axis] = 0;
  for (int64_t i = 0; i < parts.size(); ++i) {
    const Shape& shape = parts.at(i).shape;
    bool fits = shape.size() == first.size();
    for (int64_t k = 0; fits && k < std::ssize(shape); ++k) fits = shape[k] == first[k] || (k == axis && !stacks);
    if (!fits) {
      fail("cannot join items of the shapes {} and {} along axis {}", bracketed(first), bracketed(shape), given);
    }
    joined[axis] += sizes[i] = stacks ? 1 : shape[axis];
  }
  return axis;
}

void concat(const Thunk& thunk, const TensorList& parts, Frame& frame) {
  if (parts.size() == 0) fail("cannot join the items of an empty list");
  const ValueRef& result = thunk.results[0];
  Slot &joined = frame[result], &sizes = frame[thunk.results[1]];
  sizes.shape.assign(1, parts.size());
  sizes.data = frame.buffer(thunk.results[1]).reserve(parts.size() * sizeof(int64_t));
  const int64_t axis = measure_parts(thunk, parts, joined.shape, static_cast<int64_t*>(sizes.data));
  joined.data = frame.buffer(result).reserve(checked_byte_size(result.dtype, joined.shape));
  if (element_count(joined.shape) == 0) return;

  const size_t rows = element_count(std::span(joined.shape).first(axis));
  const size_t pitch = element_count(joined.shape) / rows * result.element_size;
  auto* to = static_cast<std::byte*>(joined.data);
  for (int64_t i = 0; i < parts.size(); ++i) {
    const auto* from = static_cast<const std::byte*>(parts.at(i).data);
    const size_t bytes = element_count(parts.at(i).shape) / rows * result.element_size;
    if (Stream* stream = frame.buffer(result).stream()) {
      stream->copy({from, to, bytes, rows, pitch});
    } else {
      for (size_t row = 0; row < rows; ++row) std::copy_n(from + row * bytes, bytes, to + row * pitch);
    }
    to += bytes;
  }
}

}  // namespace

void run_list_thunk(const Thunk& thunk, Frame& frame) {
  const std::vector<ValueRef>& operands = thunk.operands;
  Slot& result = frame[thunk.results[0]];
  Buffer& buffer = frame.buffer(thunk.results[0]);
  const size_t element_size = thunk.results[0].element_size;
  if (thunk.kind == Kind::ListNew) {
    buffer.list().clear();
    result.data = &buffer.list();
    return;
  }
  if (thunk.kind == Kind::ListCopy) {
    const auto* original = static_cast<const TensorList*>(frame[operands[0]].data);
    if (original) buffer.list().assign(*original, element_size);
    result.data = original ? &buffer.list() : nullptr;
    return;
  }

  TensorList& list = *static_cast<TensorList*>(frame.read(operands[0]).data);
  const int64_t index = operands.size() > 1 ? integer(operands[1], frame) : 0;
  switch (thunk.kind) {
    case Kind::ListLength: {
      int64_t size = list.size();
      return buffer.hold_copy({&size}, sizeof size, result);
    }
    case Kind::ListHas: {
      bool has = list.has(index);
      return buffer.hold_copy({&has}, sizeof has, result);
    }
    case Kind::ListRead:
      return buffer.hold_copy(operands.size() > 2 && !list.has(index) ? frame.read(operands[2]) : list.at(index),
                              element_size, result);
    case Kind::ListUnset:
      if (list.has(index)) list.write(index, {}, element_size);
      break;
    case Kind::ListWrite:
      list.write(index, frame.read(operands[2]), element_size);
      break;
    case Kind::ListSlice:
      list.slice(index, integer(operands[2], frame), thunk.parameter);
      break;
    default:
      return concat(thunk, list, frame);
  }
  result.data = &list;
}

}  // namespace pirogue::runtime
