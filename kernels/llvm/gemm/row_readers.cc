#include "kernels/llvm/gemm/row_readers.h"

#include <cstring>

#include "support/halves.h"

namespace pirogue::jit {
namespace {

size_t offset_bytes(int64_t block_rows) { return whole_cache_lines(block_rows * sizeof(int64_t)); }
float* floats_after_offsets(void* scratch, int64_t block_rows) {
  return reinterpret_cast<float*>(static_cast<std::byte*>(scratch) + offset_bytes(block_rows));
}

void copy_as_floats(DType dtype, const void* from, int64_t first, int64_t count, float* to) {
  if (is_half(dtype)) return widen_halves_alone(dtype, static_cast<const uint16_t*>(from) + first, count, to);
  std::memcpy(to, static_cast<const float*>(from) + first, count * sizeof(float));
}

}  // namespace

size_t MatrixReader::scratch_bytes() const {
  return offset_bytes(block_rows_) + (is_half(dtype_) ? whole_cache_lines(block_rows_ * depth_ * sizeof(float)) : 0);
}

Rows MatrixReader::operator()(const void* matrix, Range rows, void* scratch) const {
  auto* offsets = static_cast<int64_t*>(scratch);
  for (int64_t i = 0; i < block_rows_; ++i) offsets[i] = i < rows.size() ? i * depth_ : 0;
  float* wide = floats_after_offsets(scratch, block_rows_);
  if (is_half(dtype_)) copy_as_floats(dtype_, matrix, rows.begin * depth_, rows.size() * depth_, wide);
  const float* first = is_half(dtype_) ? wide : static_cast<const float*>(matrix) + rows.begin * depth_;
  return {first, offsets, rows.size(), &kOneSegment, 1, depth_};
}

WindowReader::Axis WindowReader::axis_of(const tensor::WindowAxis& axis) {
  return {axis.input.value(), axis.output.value(), axis.stride, axis.pad_before.value(), axis.reach().value()};
}

WindowReader::WindowReader(DType dtype, const tensor::Window& window, bool is_planar, int64_t block_rows)
    : dtype_(dtype),
      y_(axis_of(window.axes[0])),
      x_(axis_of(window.axes[1])),
      planes_(is_planar ? window.input_channels.value() : 1),
      pixel_(window.input_channels.value() / planes_),
      block_rows_(block_rows) {
  const auto span = [](const Axis& axis, int64_t outputs) { return (outputs - 1) * axis.stride + axis.reach; };
  const auto is_padded = [&](const Axis& axis) { return axis.pad > 0 || span(axis, axis.output) > axis.input; };
  is_copied_ = is_half(dtype) || is_padded(y_) || is_padded(x_);
  line_ = (is_copied_ ? std::max(span(x_, x_.output), x_.pad + x_.input) : x_.input) * pixel_;
  most_lines_ = is_copied_ ? span(y_, std::min((block_rows + x_.output - 2) / x_.output + 1, y_.output)) : y_.input;

  // Taps that are neighbours make one segment.
  const int64_t width = window.axes[1].kernel.value(), dilation = window.axes[1].dilation,
                joined = dilation == 1 ? width : 1;
  depth_ = joined * pixel_;
  for (int64_t plane = 0; plane < planes_; ++plane) {
    for (int64_t y = 0; y < y_.reach; y += window.axes[0].dilation) {
      for (int64_t x = 0; x < width; x += joined) {
        segments_.push_back((plane * most_lines_ + y) * line_ + x * dilation * pixel_);
      }
    }
  }
}

Ints WindowReader::filter_offsets(const Shape& filter, bool is_planar) {
  const int64_t channels = filter[1], area = filter[2] * filter[3];
  Ints offsets = multiples(channels * area, 1);
  for (int64_t& k : offsets) k = is_planar ? k : k % channels * area + k / channels;
  return offsets;
}

size_t WindowReader::scratch_bytes() const {
  return offset_bytes(block_rows_) +
         (is_copied_ ? whole_cache_lines(planes_ * most_lines_ * line_ * sizeof(float)) : 0);
}

void WindowReader::copy_lines(const std::byte* image, Range lines, float* to) const {
  const int64_t before = x_.pad * pixel_, count = x_.input * pixel_;
  for (int64_t plane = 0; plane < planes_; ++plane) {
    float* line = to + plane * most_lines_ * line_;
    for (int64_t y = lines.begin; y < lines.end; ++y, line += line_) {
      if (y < 0 || y >= y_.input) {
        std::fill_n(line, line_, 0);
        continue;
      }
      std::fill_n(line, before, 0);
      copy_as_floats(dtype_, image, (plane * y_.input + y) * count, count, line + before);
      std::fill(line + before + count, line + line_, 0);
    }
  }
}

Rows WindowReader::operator()(const void* image, Range rows, void* scratch) const {
  const int64_t top = rows.begin / x_.output, bottom = (rows.end - 1) / x_.output;
  auto* offsets = static_cast<int64_t*>(scratch);
  for (int64_t i = 0, y = 0, x = rows.begin % x_.output; i < rows.size(); ++y, x = 0) {
    for (; x < x_.output && i < rows.size(); ++x) offsets[i++] = y * y_.stride * line_ + x * x_.stride * pixel_;
  }
  std::fill(offsets + rows.size(), offsets + block_rows_, 0);
  float* copy = floats_after_offsets(scratch, block_rows_);
  if (is_copied_) {
    copy_lines(static_cast<const std::byte*>(image), {top * y_.stride - y_.pad, bottom * y_.stride - y_.pad + y_.reach},
               copy);
  }
  const float* first = is_copied_ ? copy : static_cast<const float*>(image) + top * y_.stride * line_;
  return {first, offsets, rows.size(), segments_.data(), std::ssize(segments_), depth_};
}

}  // namespace pirogue::jit
