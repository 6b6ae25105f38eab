#include "kernels/onednn/geometry.h"

#include "dialects/tensor/window.h"
#include "kernels/loop_nest.h"

namespace pirogue::onednn {

Geometry geometry_of(const Operation& op, const Signature& signature) {
  const tensor::Window window = tensor::window_of(op, std::span(signature.inputs).first(op.operands().size()));
  const bool transposed = tensor::is_transposed(op);
  Geometry geometry{.source = {window.batch.value(), window.input_channels.value()},
                    .result = {window.batch.value(), window.output_channels.value()}};
  for (const tensor::WindowAxis& axis : window.axes) {
    const Dim &wide = transposed ? axis.output : axis.input, &narrow = transposed ? axis.input : axis.output;
    const Dim needed = (narrow - 1) * axis.stride + axis.reach() - wide - axis.pad_before;
    geometry.source.push_back(axis.input.value());
    geometry.result.push_back(axis.output.value());
    geometry.kernel.push_back(axis.kernel.value());
    geometry.strides.push_back(axis.stride);
    geometry.gaps.push_back(axis.dilation - 1);
    geometry.pad_before.push_back(axis.pad_before.value());
    geometry.pad_after.push_back((transposed ? needed : max(needed, axis.pad_after)).value());
  }
  return geometry;
}

std::vector<Band> bands_of(const Geometry& whole, int64_t work, bool is_transposed) {
  const int64_t images = whole.source[0], height = whole.source[2], lines = whole.result[2];
  const int64_t source_line = element_count(whole.source) / images / height,
                result_line = element_count(whole.result) / images / lines;
  const int64_t reach = (whole.kernel[0] - 1) * (whole.gaps[0] + 1) + 1;
  // A band of nothing but padding would have no source.
  const bool cuts_images = !is_transposed && std::max(whole.pad_before[0], whole.pad_after[0]) < reach;
  const int64_t max_lines =
      std::max(kWorkPerPart / std::max<int64_t>(work / images / lines, 1), cuts_images ? 1 : lines);
  const int64_t max_images = std::max<int64_t>(max_lines / lines, 1);
  std::vector<Band> bands;
  for (int64_t image = 0; image < images; image += max_images) {
    for (int64_t line = 0; line < lines; line += max_lines) {
      Band& band = bands.emplace_back(Band{whole, image * height * source_line, (image * lines + line) * result_line});
      Geometry& g = band.geometry;
      g.source[0] = g.result[0] = std::min(max_images, images - image);
      if (max_lines >= lines) continue;
      g.result[2] = std::min(max_lines, lines - line);
      const int64_t top = line * g.strides[0] - g.pad_before[0],
                    bottom = top + (g.result[2] - 1) * g.strides[0] + reach;
      g.pad_before[0] = std::max<int64_t>(-top, 0);
      g.pad_after[0] = std::max<int64_t>(bottom - height, 0);
      g.source[2] = bottom - top - g.pad_before[0] - g.pad_after[0];
      band.source_start += std::max<int64_t>(top, 0) * source_line;
    }
  }
  return bands;
}

Desc stored_filter(Shape sizes, int64_t groups, bool has_inputs_first, DType dtype) {
  sizes[0] /= groups;
  if (groups > 1) sizes.insert(sizes.begin(), groups);
  Ints strides = dense_strides(sizes);
  if (const size_t first = groups > 1; has_inputs_first) {
    std::swap(sizes[first], sizes[first + 1]);
    std::swap(strides[first], strides[first + 1]);
  }
  return strided(sizes, strides, dtype);
}

}  // namespace pirogue::onednn
