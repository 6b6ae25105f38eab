#include <algorithm>
#include <cstring>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "kernels/reference/kernels.h"
#include "support/threads.h"

namespace pirogue::reference {
namespace {

Run copy_with_strides(const Signature& s, const Ints& from_strides) {
  const Shape shape = s.output_shape();
  return [copy = StridedCopy(s.output_dtype(), shape, from_strides, dense_strides(shape))](const Call& call) {
    copy(call.inputs[0], 0, call.outputs[0], 0);
  };
}

Run transpose(const Operation& op, const Signature& s) {
  return copy_with_strides(s, permuted_strides(s.input_shape(0), op.attr(kPermAttr)));
}

Run broadcast(const Operation&, const Signature& s) {
  return copy_with_strides(s, broadcast_strides(s.input_shape(0), s.output_shape()));
}

/// Where one operand of a concat, or one result of a split, lies in the whole tensor.
struct Part {
  StridedCopy copy;
  int64_t offset;
};

std::vector<Part> parts_of(const Operation& op, const Type& whole, const std::vector<Facts>& parts, bool into_whole) {
  const int64_t axis = whole.axis(op.attr(kAxisAttr));
  const Ints strides = dense_strides(*constant_values(whole.dims()));
  std::vector<Part> located;
  int64_t offset = 0;
  for (const Facts& part : parts) {
    const Shape shape = *constant_values(part.type.dims());
    const Ints own = dense_strides(shape);
    located.push_back(
        {StridedCopy(whole.dtype(), shape, into_whole ? own : strides, into_whole ? strides : own), offset});
    offset += shape[axis] * strides[axis];
  }
  return located;
}

Run concat(const Operation& op, const Signature& s) {
  return [parts = parts_of(op, s.outputs[0].type, s.inputs, true)](const Call& call) {
    for (size_t i = 0; i < parts.size(); ++i) parts[i].copy(call.inputs[i], 0, call.outputs[0], parts[i].offset);
  };
}

Run split(const Operation& op, const Signature& s) {
  return [parts = parts_of(op, s.inputs[0].type, s.outputs, false)](const Call& call) {
    for (size_t i = 0; i < parts.size(); ++i) parts[i].copy(call.inputs[0], parts[i].offset, call.outputs[i], 0);
  };
}

// Computed in f32, as in Paddle and ONNX Runtime, so that ties round the same way.
int64_t nearest_index(int64_t index, int64_t from, int64_t to, float scale, bool align_corners) {
  if (to == 1) return 0;
  const float step = tensor::resize_step(from, to, scale, align_corners);
  return std::clamp<int64_t>(truncate(double{step * static_cast<float>(index)} + (align_corners ? 0.5 : 0)), 0,
                             from - 1);
}

/// Copies blocks of `block` bytes. `offsets[axis][i]` is the source offset for output index i on that axis.
void copy_resized(const std::vector<Ints>& offsets, int64_t block, const std::byte* from, std::byte* to) {
  const Ints& last = offsets.back();
  int64_t rows = 1;
  for (size_t axis = 0; axis + 1 < offsets.size(); ++axis) rows *= std::ssize(offsets[axis]);
  parallel_for(rows, (1 << 16) / (block * std::ssize(last)) + 1, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const std::byte* source = from;
      for (int64_t axis = std::ssize(offsets) - 2, rest = row; axis >= 0; rest /= std::ssize(offsets[axis--])) {
        source += offsets[axis][rest % std::ssize(offsets[axis])];
      }
      for (int64_t i = 0; i < std::ssize(last); ++i) {
        std::memcpy(to + (row * std::ssize(last) + i) * block, source + last[i], block);
      }
    }
  });
}

Run resize(const Operation& op, const Signature& s) {
  const Shape from = s.input_shape(0), to = s.output_shape();
  const Ints axes = tensor::distinct_axes(s.inputs[0].type, op.attr(kAxesAttr)), strides = dense_strides(from);
  const auto size = static_cast<int64_t>(size_of(s.output_dtype()));
  if (from == to) return copy_with_strides(s, strides);
  std::vector<Ints> offsets;
  for (int64_t axis = 0; axis <= std::ranges::max(axes); ++axis) {
    for (Ints& axis_offsets = offsets.emplace_back(); std::ssize(axis_offsets) < to[axis];) {
      axis_offsets.push_back(std::ssize(axis_offsets) * strides[axis] * size);
    }
  }
  return [=, align_corners = op.attr(kAlignCornersAttr)](const Call& call) mutable {
    for (size_t k = 0; k < axes.size(); ++k) {
      const int64_t axis = axes[k];
      const float scale = call.inputs.size() > 2 ? static_cast<const float*>(call.inputs[2])[k] : 0;
      for (int64_t i = 0; i < to[axis]; ++i) {
        offsets[axis][i] = nearest_index(i, from[axis], to[axis], scale, align_corners) * strides[axis] * size;
      }
    }
    copy_resized(offsets, strides[offsets.size() - 1] * size, static_cast<const std::byte*>(call.inputs[0]),
                 static_cast<std::byte*>(call.outputs[0]));
  };
}

/// For ops whose elements shape inference has already computed.
Run known_elements(const Operation&, const Signature& s) {
  const auto& elements = s.outputs[0].elements;
  const auto values = elements ? constant_values(*elements) : std::nullopt;
  if (!values) fail("a size overflows, or is divided by zero");
  return [values = *values, dtype = s.output_dtype()](const Call& call) {
    store_elements(dtype, values.data(), values.size(), call.outputs[0]);
  };
}

Run check(const Operation& op, const Signature& s) {
  return [copy = copy_with_strides(s, dense_strides(s.output_shape())), count = element_count(s.input_shape(1)),
          &message = op.attr(kMessageAttr)](const Call& call) {
    if (std::memchr(call.inputs[1], 0, count)) fail("{}", message);
    copy(call);
  };
}

}  // namespace

Kernels movement_kernels() {
  return {plain<transpose>(tensor::kTransposeOp),  plain<broadcast>(tensor::kBroadcastOp),
          plain<concat>(tensor::kConcatOp),        plain<split>(tensor::kSplitOp),
          plain<resize>(tensor::kResizeOp),        plain<check>(tensor::kCheckOp),
          plain<known_elements>(tensor::kShapeOp), plain<known_elements>(tensor::kSizesOp)};
}

}  // namespace pirogue::reference
