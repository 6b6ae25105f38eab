#pragma once

#include "support/files.h"
#include "tools/cli/preprocessing.h"

namespace pirogue::cli {

struct Sound {
  /// Interleaved, from -1 to 1.
  std::vector<float> samples;
  int64_t channels, rate;
};

struct Labels {
  std::vector<std::string> names;
  /// How many of the best to show.
  int64_t shown = 5;
};

/// What a PaddleX model's inference.yml says.
struct ModelConfig {
  /// Fails on a step that is not understood, so it is called only if the flags leave something open.
  std::function<Preprocessing()> preprocessing = [] { return Preprocessing(); };
  Labels labels;
};

/// All that needs a third party's library. It is a module of its own, since loading those takes milliseconds.
struct Media {
  /// From PNG or JPEG, to upright RGB in u8[H, W, 3].
  Tensor (*decode_picture)(std::string_view bytes, int64_t max_pixels);
  /// From u8[H, W, 1 or 3]. With `is_mask`, each element indexes a palette of distinct colours.
  std::string (*encode_png)(const Tensor& pixels, bool is_mask);
  Sound (*read_sound)(const Path& path);
  ModelConfig (*read_config)(const Path& path);
};

/// Loads the module on first use.
const Media& media();

inline void check_pixel_count(Size size, int64_t max_pixels) {
  if (size.width > max_pixels / std::max(size.height, 1L)) {
    fail("a picture of {} is over the limit of {} pixels; --max-pixels raises that", size, max_pixels);
  }
}

}  // namespace pirogue::cli
