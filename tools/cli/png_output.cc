#include "tools/cli/png_output.h"

#include "support/text.h"
#include "tools/cli/media/media.h"

namespace pirogue::cli {
namespace {

/// How a tensor lies as a picture.
struct Planes {
  Size size;
  int64_t count = 1;
  bool is_interleaved = false;
};

std::optional<Planes> planes_of(const Tensor& tensor) {
  Shape shape = tensor.shape();
  const bool had_batch = shape.size() == 4;
  while (shape.size() > 2 && shape[0] == 1) shape.erase(shape.begin());
  // A row of scores is no picture.
  if (tensor.size() == 0 || (tensor.shape().size() == 2 && shape[0] == 1)) return std::nullopt;
  if (shape.size() == 2) return Planes{{shape[1], shape[0]}};
  if (shape.size() != 3) return std::nullopt;
  if (shape[0] != 3 && (shape[2] == 1 || shape[2] == 3)) return Planes{{shape[1], shape[0]}, shape[2], true};
  if (shape[0] == 3 || (had_batch && is_float(tensor.dtype()))) return Planes{{shape[2], shape[1]}, shape[0]};
  return std::nullopt;
}

/// Floats to levels from 0 to 255.
void quantize(Floats& values, const Floats& range) {
  const auto is_near = [](double value) { return value >= -0.5 && value <= 1.5; };
  if (const auto far = std::ranges::find_if_not(values, is_near); range.empty() && far != values.end()) {
    fail("it holds {:g}, far from 0 to 1; say which values are black and white, as in --range 0,255", *far);
  }
  const double low = range.empty() ? 0 : range[0], high = range.empty() ? 1 : range[1];
  for (double& value : values) {
    value = std::isnan(value) ? 0 : std::nearbyint(255 * std::clamp((value - low) / (high - low), 0.0, 1.0));
  }
}

std::string encode(const Tensor& tensor, const Planes& planes, Channels channels, const Floats& range) {
  const auto [size, count, is_interleaved] = planes;
  const int64_t pixels = size.width * size.height;
  const DType dtype = tensor.dtype();
  const bool has_scores = count != 1 && count != 3;
  Floats values = tensor.floats(), levels;
  if (!has_scores && (is_float(dtype) || dtype == DType::Bool || !range.empty())) quantize(values, range);
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    int64_t best = 0;
    for (int64_t c = 0; c < count; ++c) {
      const int64_t plane = count == 3 && channels == Channels::Bgr ? 2 - c : c;
      const double value = values[is_interleaved ? pixel * count + plane : plane * pixels + pixel];
      if (!has_scores) levels.push_back(value);
      if (has_scores && value > values[best * pixels + pixel]) best = c;
    }
    if (has_scores) levels.push_back(static_cast<double>(best));
  }
  if (const auto [least, most] = std::ranges::minmax(levels); least < 0 || most > 255) {
    fail("it holds {:g}, and a PNG has room for 0 to 255", least < 0 ? least : most);
  }
  const bool is_mask = has_scores || (count == 1 && is_integer(dtype) && dtype != DType::U8 && range.empty());
  return media().encode_png(Tensor::of_floats(DType::U8, {size.height, size.width, has_scores ? 1 : count}, levels),
                            is_mask);
}

}  // namespace

std::string png_of(const arrays::NamedArrays& outputs, Channels channels, const Floats& range) {
  const auto describe = [](const auto& output) {
    return fmt::format("{}: {}{}", quote(output.first), output.second.dtype(), bracketed(output.second.shape()));
  };
  arrays::NamedArrays pictures = outputs;
  std::erase_if(pictures, [](const auto& output) { return !planes_of(output.second); });
  if (pictures.empty()) fail("no output is one picture or mask; they are {}", join(outputs, describe));
  if (pictures.size() > 1) {
    fail("several outputs could be the PNG; choose with --fetch among {}", join(pictures, describe));
  }
  const Tensor& tensor = pictures[0].second;
  return with_location("output " + quote(pictures[0].first),
                       [&] { return encode(tensor, *planes_of(tensor), channels, range); });
}

}  // namespace pirogue::cli
