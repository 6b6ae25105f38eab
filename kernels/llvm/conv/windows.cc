#include "kernels/llvm/conv/windows.h"

#include <cstring>

#include "support/halves.h"

namespace pirogue::jit {

Windows::Windows(DType dtype, const ConvShape& shape, bool is_planar, int64_t block_rows)
    : dtype_(dtype),
      y_(shape.y),
      x_(shape.x),
      planes_(is_planar ? shape.input_channels : 1),
      channels_(shape.input_channels / planes_),
      pixel_(is_float(dtype) ? channels_ : divide_up(channels_, kBytesPerWord)) {
  const auto is_padded = [](const ConvAxis& axis) { return axis.pad > 0 || axis.span(axis.output) > axis.input; };
  is_copied_ = is_half(dtype) || (!is_float(dtype) && channels_ % kBytesPerWord != 0) || is_padded(y_) || is_padded(x_);
  line_ = (is_copied_ ? std::max(x_.span(x_.output), x_.pad + x_.input) : x_.input) * pixel_;
  max_lines_ = is_copied_ ? y_.span(std::min(divide_up(block_rows - 1, x_.output) + 1, y_.output)) : y_.input;

  // Adjacent taps make one segment.
  const int64_t taps = x_.dilation == 1 ? x_.kernel : 1;
  segment_size_ = taps * pixel_;
  for (int64_t plane = 0; plane < planes_; ++plane) {
    for (int64_t y = 0; y < y_.kernel; ++y) {
      for (int64_t x = 0; x < x_.kernel; x += taps) {
        segments_.push_back((plane * max_lines_ + y * y_.dilation) * line_ + x * x_.dilation * pixel_);
      }
    }
  }
}

ABlock Windows::block(const Call& call, int64_t image, Range pixels, int64_t* rows, uint8_t fill) const {
  for (int64_t i = 0, y = 0, x = pixels.begin % x_.output; i < pixels.size(); ++y, x = 0) {
    for (; x < x_.output && i < pixels.size(); ++x) rows[i++] = y * y_.stride * line_ + x * x_.stride * pixel_;
  }
  const int64_t top = pixels.begin / x_.output, bottom = (pixels.end - 1) / x_.output;
  const int64_t first = top * y_.stride - y_.pad;
  auto* copy = static_cast<float*>(call.scratch);
  if (is_copied_) copy_lines(call.inputs[0], image, {first, first + y_.span(bottom - top + 1)}, fill, copy);
  return {.data = is_copied_ ? copy
                             : static_cast<const float*>(call.inputs[0]) + (image * planes_ * y_.input + first) * line_,
          .m = pixels.size(),
          .segment_size = segment_size_,
          .lda = 1,
          .rows = rows,
          .segments = segments_.data(),
          .segment_count = std::ssize(segments_)};
}

void Windows::copy_lines(const void* images, int64_t image, Range lines, uint8_t fill, float* to) const {
  const int64_t before = x_.pad * pixel_, count = x_.input * pixel_;
  for (int64_t plane = 0; plane < planes_; ++plane) {
    float* line = to + plane * max_lines_ * line_;
    for (int64_t y = lines.begin; y < lines.end; ++y, line += line_) {
      if (y < 0 || y >= y_.input) {
        std::memset(line, fill, line_ * kBytesPerWord);
        continue;
      }
      std::memset(line, fill, before * kBytesPerWord);
      copy_pixels(images, ((image * planes_ + plane) * y_.input + y) * x_.input * channels_, fill, line + before);
      std::memset(line + before + count, fill, (line_ - before - count) * kBytesPerWord);
    }
  }
}

void Windows::copy_pixels(const void* images, int64_t first, uint8_t fill, float* to) const {
  if (is_float(dtype_)) return copy_to_floats(dtype_, images, first, x_.input * channels_, to);
  const uint8_t* from = static_cast<const uint8_t*>(images) + first;
  if (channels_ % kBytesPerWord == 0) return void(std::memcpy(to, from, x_.input * channels_));
  int64_t x = 0;
  // A picture's pixel is read as a whole word, which the last few would reach past the line with.
  const uint32_t spare = channels_ < kBytesPerWord ? UINT32_MAX << 8 * channels_ : 0,
                 filled = fill * 0x01010101U & spare;
  for (; spare != 0 && x + kBytesPerWord <= x_.input; ++x) {
    uint32_t word = 0;
    std::memcpy(&word, from + x * channels_, sizeof word);
    word = (word & ~spare) | filled;
    std::memcpy(to + x, &word, sizeof word);
  }
  std::memset(to + x * pixel_, fill, (x_.input - x) * pixel_ * kBytesPerWord);
  for (; x < x_.input; ++x) std::memcpy(to + x * pixel_, from + x * channels_, channels_);
}

}  // namespace pirogue::jit
