#include "kernels/fused/strided_moves.h"

#include <cstring>

#include "dialects/attributes.h"
#include "kernels/loop_nest.h"
#include "kernels/slice_region.h"

namespace pirogue::fused {
namespace {

const void* advanced(const void* address, int64_t elements, size_t size) {
  return static_cast<const std::byte*>(address) + elements * static_cast<int64_t>(size);
}

Launch read_with_strides(const Signature& s, CopyStrided copy, Ints strides) {
  return {[copy, &stream = *s.stream, size = size_of(s.output_dtype()), shape = s.output_shape(),
           strides = std::move(strides)](const Call& call) {
    copy(stream, size, shape, {call.inputs[0], strides}, {call.outputs[0], dense_strides(shape)});
  }};
}

/// A concat, or else a split.
Launch copy_parts(const Operation& op, const Signature& s, CopyStrided copy, bool joins) {
  const Type& whole = (joins ? s.outputs : s.inputs)[0].type;
  std::vector<Shape> parts;
  for (const Facts& part : joins ? s.inputs : s.outputs) parts.push_back(part.type.static_shape().value());
  return {[copy, joins, &stream = *s.stream, parts, axis = whole.axis(op.attr(kAxisAttr)),
           size = size_of(whole.dtype()), strides = dense_strides(whole.static_shape().value())](const Call& call) {
    Strided in_whole = {joins ? call.outputs[0] : call.inputs[0], strides};
    for (size_t i = 0; i < parts.size(); ++i) {
      const Strided own = {joins ? call.inputs[i] : call.outputs[i], dense_strides(parts[i])};
      copy(stream, size, parts[i], joins ? own : in_whole, joins ? in_whole : own);
      in_whole.first = advanced(in_whole.first, parts[i][axis] * strides[axis], size);
    }
  }};
}

}  // namespace

Launch transpose(const Operation& op, const Signature& s, CopyStrided copy) {
  return read_with_strides(s, copy, permuted_strides(s.input_shape(0), op.attr(kPermAttr)));
}

Launch broadcast(const Operation&, const Signature& s, CopyStrided copy) {
  return read_with_strides(s, copy, broadcast_strides(s.input_shape(0), s.output_shape()));
}

Launch concat(const Operation& op, const Signature& s, CopyStrided copy) { return copy_parts(op, s, copy, true); }
Launch split(const Operation& op, const Signature& s, CopyStrided copy) { return copy_parts(op, s, copy, false); }

Launch slice(const Operation& op, const Signature& s, CopyStrided copy) {
  return {[copy, &stream = *s.stream, region = SliceRegion(op, s),
           size = size_of(s.output_dtype())](const Call& call) mutable {
    const void* first = advanced(call.inputs[0], region.locate(call), size);
    copy(stream, size, region.shape(), {first, region.strides()}, {call.outputs[0], dense_strides(region.shape())});
  }};
}

Launch update_slice(const Operation& op, const Signature& s, CopyStrided copy) {
  return {[copy, &stream = *s.stream, region = SliceRegion(op, s), size = size_of(s.output_dtype()),
           value = s.input_shape(1)](const Call& call) mutable {
    const void* first = advanced(call.outputs[0], region.locate(call), size);
    copy(stream, size, region.shape(), {call.inputs[1], region.strides_of_value(value)}, {first, region.strides()});
  }};
}

Launch checked_copy(const Operation& op, const Signature& s, CopyStrided) {
  return {[&stream = *s.stream, &message = op.attr(kMessageAttr), count = element_count(s.input_shape(1)),
           bytes = checked_byte_size(s.output_dtype(), s.output_shape())](const Call& call) {
    if (std::memchr(call.inputs[1], 0, count)) fail("{}", message);
    stream.copy({call.inputs[0], call.outputs[0], bytes});
  }};
}

}  // namespace pirogue::fused
