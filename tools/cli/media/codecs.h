#pragma once

#include "tools/cli/media/media.h"

/// The module's own functions. Those that `Media` has are described there.
namespace pirogue::cli {

/// A picture as its file lays it out.
struct StoredPicture {
  /// In u8[H, W, 3], or with a fourth channel that is to be ignored.
  Tensor pixels;
  /// From the TIFF header on, or empty.
  std::string exif;
};

StoredPicture decode_png(std::string_view bytes, int64_t max_pixels);
StoredPicture decode_jpeg(std::string_view bytes, int64_t max_pixels);

Tensor decode_picture(std::string_view bytes, int64_t max_pixels);
std::string encode_png(const Tensor& pixels, bool is_mask);
Sound read_sound(const Path& path);
ModelConfig read_config(const Path& path);

inline constexpr std::string_view kExifMark("Exif\0\0", 6);

}  // namespace pirogue::cli
