#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <optional>

#include "support/tensor.h"

/// How a picture becomes a model's input, as the flags or a PaddleX configuration state it.
namespace pirogue::cli {

/// The longest side that a flag or a configuration may ask for.
inline constexpr int64_t kMaxSide = 1 << 16;

struct Size {
  int64_t width, height;

  double shorter() const { return static_cast<double>(std::min(width, height)); }
  double longer() const { return static_cast<double>(std::max(width, height)); }
  /// Rounds halves to even, as Python does.
  Size scaled(double factor) const {
    return {std::max(std::lrint(factor * width), 1L), std::max(std::lrint(factor * height), 1L)};
  }
  Size rounded_to(int64_t multiple) const {
    const Size units = {std::lrint(1.0 * width / multiple), std::lrint(1.0 * height / multiple)};
    return {std::max(units.width, 1L) * multiple, std::max(units.height, 1L) * multiple};
  }
  Size rounded_up_to(int64_t multiple) const {
    return {(width + multiple - 1) / multiple * multiple, (height + multiple - 1) / multiple * multiple};
  }
  std::string str() const { return fmt::format("{}x{}", width, height); }
  bool operator==(const Size&) const = default;
};

/// A step's size from the one before it. Null leaves that as it is.
using SizeRule = std::function<Size(Size)>;

enum class Channels : uint8_t { Rgb, Bgr, Grey };
/// The first three are OpenCV's. Pillow's filters widen as they shrink a picture, which prevents aliasing.
enum class Interpolation : uint8_t { Nearest, Linear, Cubic, PillowLinear, PillowCubic };

/// The steps happen in this order. Padding is at the right and the bottom, and a crop is of the centre.
struct Geometry {
  /// Pads with black.
  SizeRule canvas;
  SizeRule resize;
  Interpolation interpolation = Interpolation::Linear;
  std::optional<Size> crop;
  SizeRule pad;
  Floats fill = {0};
  /// Otherwise `fill` is a pixel, to be normalised with the others.
  bool is_fill_normalized = false;
};

/// (pixel * scale - mean) / deviation. Each list has one number, or one for each channel in the model's order.
struct Normalization {
  double scale = 1.0 / 255;
  Floats mean = {0}, deviation = {1};
};

/// A part is absent if its source does not state it.
struct Preprocessing {
  std::optional<Channels> channels;
  std::optional<Geometry> geometry;
  std::optional<Normalization> normalization;
};

/// A finite number, or a fraction such as `1./255.`.
inline std::optional<double> parse_fraction(std::string_view text) {
  double numerator = NAN, denominator = 1;
  auto parsed = std::from_chars(text.begin(), text.end(), numerator);
  if (parsed.ptr != text.end() && *parsed.ptr == '/') parsed = std::from_chars(parsed.ptr + 1, text.end(), denominator);
  if (parsed.ec != std::errc() || parsed.ptr != text.end() || !std::isfinite(numerator / denominator)) return {};
  return numerator / denominator;
}

}  // namespace pirogue::cli
