#include <libexif/exif-data.h>

#include "tools/cli/media/codecs.h"
#include "translator/wrong_files.h"

namespace pirogue::cli {
namespace {

/// EXIF's code, from 1 for upright to 8.
int orientation_in(const std::string& exif) {
  if (exif.empty()) return 1;
  const std::string segment = std::string(kExifMark) + exif;
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(segment.data()), segment.size()), exif_data_unref);
  const ExifEntry* entry = data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (!entry || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int code = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return code >= 1 && code <= 8 ? code : 1;
}

Tensor upright(const StoredPicture& stored) {
  const int code = orientation_in(stored.exif);
  const Shape& shape = stored.pixels.shape();
  if (code == 1 && shape[2] == 3) return stored.pixels;
  const bool is_transposed = code >= 5, flips_x = code % 4 >= 2, flips_y = code % 4 == 0 || code % 4 == 3;
  const int64_t height = shape[is_transposed ? 1 : 0], width = shape[is_transposed ? 0 : 1];
  const Tensor result(DType::U8, {height, width, 3});
  std::byte* next = result.data();
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const int64_t row = flips_y ? height - 1 - y : y, column = flips_x ? width - 1 - x : x;
      const int64_t index = is_transposed ? column * height + row : row * width + column;
      next = std::copy_n(stored.pixels.data() + index * shape[2], 3, next);
    }
  }
  return result;
}

}  // namespace

Tensor decode_picture(std::string_view bytes, int64_t max_pixels) {
  if (bytes.starts_with("\x89PNG")) return upright(decode_png(bytes, max_pixels));
  if (bytes.starts_with("\xFF\xD8\xFF")) return upright(decode_jpeg(bytes, max_pixels));
  refuse_placeholder(bytes);
  fail("{}",
       bytes.empty() ? "the file is empty" : "this is neither PNG nor JPEG, whatever its name; convert it to one");
}

}  // namespace pirogue::cli
