#include "tools/cli/pictures.h"

#include "support/text.h"
#include "tools/cli/resize.h"

namespace pirogue::cli {
namespace {

/// What the shape of a port says about its pictures. An open size is -1.
struct Layout {
  bool has_batch = true, is_channels_last = false;
  int64_t channels = -1;
  Size size = {-1, -1};
};

Layout layout_of(const Port& port) {
  if (!port.shape) return {};
  const Shape& shape = *port.shape;
  const auto counts_channels = [](int64_t size) { return size == 1 || size == 3; };
  if (shape.size() == 3 || shape.size() == 4) {
    const bool has_batch = shape.size() == 4;
    const int64_t first = shape.end()[-3], middle = shape.end()[-2], last = shape.back();
    if (counts_channels(last) && !counts_channels(first)) return {has_batch, true, last, {middle, first}};
    if (counts_channels(first) || first < 0) return {has_batch, false, first, {last, middle}};
  }
  fail("input {} is {}{}, and a picture needs [N, C, H, W] or [N, H, W, C], with 1 or 3 channels and with or without N",
       quote(port.name), port.dtype, bracketed(shape));
}

Path config_beside(const Path& model) {
  std::error_code ignored;
  return (std::filesystem::is_directory(model, ignored) ? model : model.parent_path()) / "inference.yml";
}

Size extent_of(const Tensor& pixels) { return {pixels.shape()[1], pixels.shape()[0]}; }

/// With the weights of BT.601, as in JPEG, OpenCV and Pillow.
Tensor grey_of(const Tensor& rgb) {
  const Tensor grey(DType::U8, {rgb.shape()[0], rgb.shape()[1], 1});
  const auto* from = reinterpret_cast<const uint8_t*>(rgb.data());
  for (std::byte& level : std::span(grey.data(), grey.byte_size())) {
    level = std::byte((299 * from[0] + 587 * from[1] + 114 * from[2] + 500) / 1000);
    from += 3;
  }
  return grey;
}

/// The part of `size` whose top left corner is at (x, y). It is black beyond the picture.
Tensor window(const Tensor& pixels, int64_t x, int64_t y, Size size) {
  const Size whole = extent_of(pixels);
  if (size == whole) return pixels;
  const int64_t channels = pixels.shape()[2];
  const Tensor part(DType::U8, {size.height, size.width, channels});
  std::fill_n(part.data(), part.byte_size(), std::byte());
  for (int64_t row = 0; row < std::min(size.height, whole.height - y); ++row) {
    std::copy_n(pixels.data() + ((y + row) * whole.width + x) * channels,
                std::min(size.width, whole.width - x) * channels, part.data() + row * size.width * channels);
  }
  return part;
}

bool fits_in(Size inner, Size outer) { return inner.width <= outer.width && inner.height <= outer.height; }

Tensor centre_of(const Tensor& pixels, Size size) {
  const Size whole = extent_of(pixels);
  if (!fits_in(size, whole)) {
    fail("the picture is {} once it is resized, which is smaller than the crop of {}", whole, size);
  }
  return window(pixels, (whole.width - size.width) / 2, (whole.height - size.height) / 2, size);
}

double for_channel(const Floats& values, int64_t channel, int64_t channels, std::string_view name) {
  if (values.size() == 1) return values[0];
  if (std::ssize(values) != channels) fail("the {} has {} numbers, for {} channels", name, values.size(), channels);
  return values[channel];
}

/// For each channel of the input, what each of the 256 levels becomes, and then the padding.
std::vector<Tensor> lookup_tables(const Preprocessing& steps, int64_t channels, DType dtype) {
  std::vector<Tensor> tables;
  for (int64_t c = 0; c < channels; ++c) {
    const double mean = for_channel(steps.normalization->mean, c, channels, "mean");
    const double deviation = for_channel(steps.normalization->deviation, c, channels, "std");
    const double fill = for_channel(steps.geometry->fill, c, channels, "padding");
    if (deviation == 0) fail("the std cannot be 0");
    const auto normalized = [&](double level) {
      const double value = (level * steps.normalization->scale - mean) / deviation;
      return is_float(dtype) ? value : std::nearbyint(value);
    };
    Floats values;
    for (int level = 0; level < 256; ++level) values.push_back(normalized(level));
    values.push_back(steps.geometry->is_fill_normalized ? fill : normalized(fill));
    tables.push_back(Tensor::of_floats(dtype, {std::ssize(values)}, values));
  }
  return tables;
}

/// Pads to `size`, orders the channels, normalises and transposes, all in one pass.
Tensor to_input(const Tensor& pixels, Size size, const Preprocessing& steps, const Layout& layout, DType dtype) {
  const auto [width, height] = extent_of(pixels);
  const int64_t channels = pixels.shape()[2];
  Shape shape = {size.height, size.width};
  shape.insert(layout.is_channels_last ? shape.end() : shape.begin(), channels);
  if (layout.has_batch) shape.insert(shape.begin(), 1);
  const Tensor input(dtype, shape);
  const std::vector<Tensor> tables = lookup_tables(steps, channels, dtype);
  const size_t bytes = size_of(dtype);
  for (int64_t c = 0; c < channels; ++c) {
    const std::byte* plane = pixels.data() + (steps.channels == Channels::Bgr ? 2 - c : c);
    std::byte* to = input.data() + (layout.is_channels_last ? c : c * size.height * size.width) * bytes;
    for (int64_t y = 0; y < size.height; ++y) {
      for (int64_t x = 0; x < size.width; ++x, to += (layout.is_channels_last ? channels : 1) * bytes) {
        const size_t entry = x < width && y < height ? static_cast<size_t>(plane[(y * width + x) * channels]) : 256;
        std::copy_n(tables[c].data() + entry * bytes, bytes, to);
      }
    }
  }
  return input;
}

}  // namespace

PictureReader::PictureReader(const Arguments& arguments)
    : flags_(arguments.preprocessing),
      max_pixels_(arguments.max_pixels),
      config_path_(arguments.config.empty() ? config_beside(arguments.model) : Path(arguments.config)) {
  if (!arguments.config.empty() || is_file(config_path_)) config_ = media().read_config(config_path_);
}

Preprocessing PictureReader::preprocessing_for(const Port& port) const {
  const Layout layout = layout_of(port);
  Preprocessing steps = flags_;
  if (!steps.channels && layout.channels == 1) steps.channels = Channels::Grey;
  if (!steps.normalization && port.dtype == DType::U8) steps.normalization = {.scale = 1};
  if (!steps.channels || !steps.geometry || !steps.normalization) {
    try {
      const Preprocessing stated = config_.preprocessing();
      if (!steps.channels) steps.channels = stated.channels;
      if (!steps.geometry) steps.geometry = stated.geometry;
      if (!steps.normalization) steps.normalization = stated.normalization;
    } catch (const Error& error) {
      fail("{}. To do without this file, give all of --resize, --channels, and --mean and --std", error.what());
    }
  }
  std::string needed;
  if (!steps.geometry) {
    needed += "\n  --resize WIDTHxHEIGHT, short:N, long:N or none";
    if (layout.size.shorter() > 0) needed += fmt::format("; the model declares {}", layout.size);
  }
  if (!steps.channels) needed += "\n  --channels rgb, bgr or grey";
  if (!steps.normalization) needed += "\n  --mean A,B,C and --std A,B,C for pixels from 0 to 1, or --scale 1/255 alone";
  if (needed.empty()) return steps;
  throw UsageError(fmt::format("{} {}, so flags must say how a picture becomes input {}:{}", config_path_.string(),
                               is_file(config_path_) ? "lists no steps" : "does not exist", quote(port.name), needed));
}

PictureInput PictureReader::read(const Path& path, const Port& port) const {
  const Preprocessing steps = preprocessing_for(port);
  const Geometry& geometry = *steps.geometry;
  const FileBytes file(path);
  return with_location(path.string(), [&] {
    Tensor pixels = media().decode_picture(file.view(), max_pixels_);
    const auto size_by = [&](const SizeRule& rule) {
      const Size size = rule ? rule(extent_of(pixels)) : extent_of(pixels);
      with_location("once it is resized", [&] { check_pixel_count(size, max_pixels_); });
      return size;
    };
    PictureInput input = {.original = extent_of(pixels)};
    if (steps.channels == Channels::Grey) pixels = grey_of(pixels);
    pixels = window(pixels, 0, 0, size_by(geometry.canvas));
    input.resized = size_by(geometry.resize);
    pixels = resized(pixels, input.resized, geometry.interpolation);
    if (geometry.crop) pixels = centre_of(pixels, *geometry.crop);
    const Size padded = size_by(geometry.pad);
    if (!fits_in(extent_of(pixels), padded)) {
      fail("the picture is {}, and cannot be padded to {}", extent_of(pixels), padded);
    }
    input.tensor = to_input(pixels, padded, steps, layout_of(port), port.dtype);
    return input;
  });
}

}  // namespace pirogue::cli
