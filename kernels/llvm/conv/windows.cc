#include "kernels/llvm/conv/windows.h"

#include <cstring>

#include "support/halves.h"

namespace pirogue::jit {

Windows::Windows(DType dtype, const ConvShape& shape, bool is_planar, int64_t block_rows, int64_t groups)
    : dtype_(dtype),
      is_planar_(is_planar),
      z_(shape.z),
      y_(shape.y),
      x_(shape.x),
      planes_(is_planar ? shape.input_channels : z_.kernel),
      channels_(is_planar ? 1 : shape.input_channels),
      pixel_(is_float(dtype) ? channels_ : divide_up(channels_, kBytesPerWord)) {
  const bool is_unaligned = !is_float(dtype) && channels_ % kBytesPerWord != 0;
  is_always_copied_ = is_half(dtype) || is_unaligned || x_.is_padded() || (planes_ > 1 && y_.is_padded()) ||
                      z_.kernel > 1 || z_.is_padded();
  line_ = std::max(x_.span(x_.output), x_.pad + x_.input) * pixel_;
  max_lines_ = is_planar && !is_always_copied_ && !y_.is_padded()
                   ? y_.input
                   : y_.span(std::min(divide_up(block_rows - 1, x_.output) + 1, y_.output));

  // Adjacent taps make one segment.
  const int64_t columns = x_.dilation == 1 && groups == 1 ? x_.kernel : 1;
  const int64_t lines = y_.dilation == 1 && groups == 1 && columns * pixel_ == line_ ? y_.kernel : 1;
  segment_size_ = lines * columns * pixel_ / groups;
  for (int64_t plane = 0; plane < planes_; ++plane) {
    for (int64_t y = 0; y < y_.kernel; y += lines) {
      for (int64_t x = 0; x < x_.kernel; x += columns) {
        segments_.push_back(plane * max_lines_ * line_ + offset_of(y, x));
      }
    }
  }
}

int64_t Windows::plane_of(int64_t image, int64_t plane) const {
  if (is_planar_) return image * planes_ + plane;
  const int64_t z = image % z_.output * z_.stride + plane * z_.dilation - z_.pad;
  return z < 0 || z >= z_.input ? -1 : image / z_.output * z_.input + z;
}

ABlock Windows::block(const Call& call, int64_t image, Range pixels, int64_t* rows, uint8_t fill) const {
  for (int64_t i = 0, y = 0, x = pixels.begin % x_.output; i < pixels.size(); ++y, x = 0) {
    for (; x < x_.output && i < pixels.size(); ++x) rows[i++] = y * y_.stride * line_ + x * x_.stride * pixel_;
  }
  const int64_t top = pixels.begin / x_.output, bottom = (pixels.end - 1) / x_.output;
  const int64_t first = top * y_.stride - y_.pad, end = first + y_.span(bottom - top + 1);
  const bool is_copied = is_always_copied_ || first < 0 || end > y_.input;
  auto* copy = static_cast<float*>(call.scratch);
  if (is_copied) copy_lines(call.inputs[0], image, {first, end}, fill, copy);
  return {.data = is_copied
                      ? copy
                      : static_cast<const float*>(call.inputs[0]) + (plane_of(image, 0) * y_.input + first) * line_,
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
    const int64_t source = plane_of(image, plane);
    float* line = to + plane * max_lines_ * line_;
    for (int64_t y = lines.begin; y < lines.end; ++y, line += line_) {
      if (source < 0 || y < 0 || y >= y_.input) {
        std::memset(line, fill, line_ * kBytesPerWord);
        continue;
      }
      std::memset(line, fill, before * kBytesPerWord);
      copy_pixels(images, (source * y_.input + y) * x_.input * channels_, fill, line + before);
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
