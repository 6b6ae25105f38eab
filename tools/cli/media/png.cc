#include <png.h>

#include <array>

#include "tools/cli/media/codecs.h"

namespace pirogue::cli {
namespace {

/// libpng keeps all its memory in these two, so an exception may leave it as its own `longjmp` would.
struct Decoder {
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr, [](png_structp, const char* reason) { fail("the PNG is damaged: {}", reason); },
      [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);
};

void take_bytes(png_structp png, png_bytep to, size_t count) {
  ByteReader& in = *static_cast<ByteReader*>(png_get_io_ptr(png));
  if (count > in.left()) fail("the PNG is cut short");
  in.take(count).copy(reinterpret_cast<char*>(to), count);
}

/// A transparent pixel is most often black, which would hide black ink.
void put_on_white(std::span<uint8_t> rgba) {
  for (size_t at = 0; at < rgba.size(); at += 4) {
    for (size_t c = 0; c < 3; ++c) rgba[at + c] = 255 - ((255 - rgba[at + c]) * rgba[at + 3] + 127) / 255;
  }
}

/// PASCAL VOC's: the bits of an index are dealt to red, green and blue in turn, from the top bit down.
std::array<uint8_t, 256 * 3> mask_palette() {
  std::array<uint8_t, 256 * 3> palette{};
  for (int index = 0; index < 256; ++index) {
    for (int bit = 0; bit < 8; ++bit) palette[index * 3 + bit % 3] |= (index >> bit & 1) << (7 - bit / 3);
  }
  return palette;
}

}  // namespace

StoredPicture decode_png(std::string_view bytes, int64_t max_pixels) {
  const Decoder decoder;
  const auto [png, info] = std::pair(decoder.png, decoder.info);
  if (!info) throw std::bad_alloc();
  ByteReader in(bytes);
  png_set_read_fn(png, &in, take_bytes);
  png_read_info(png, info);
  const Size size = {png_get_image_width(png, info), png_get_image_height(png, info)};
  check_pixel_count(size, max_pixels);
  png_set_expand(png);
  png_set_strip_16(png);
  png_set_gray_to_rgb(png);
  png_set_interlace_handling(png);
  png_read_update_info(png, info);

  const int64_t channels = png_get_channels(png, info);
  StoredPicture picture = {Tensor(DType::U8, {size.height, size.width, channels})};
  const std::span pixels(reinterpret_cast<uint8_t*>(picture.pixels.data()), picture.pixels.byte_size());
  std::vector<png_bytep> rows;
  for (int64_t y = 0; y < size.height; ++y) rows.push_back(&pixels[y * size.width * channels]);
  png_read_image(png, rows.data());
  png_read_end(png, info);
  if (channels == 4) put_on_white(pixels);
  png_bytep exif = nullptr;
  png_uint_32 length = 0;
  if (png_get_eXIf_1(png, info, &length, &exif) != 0) picture.exif.assign(exif, exif + length);
  return picture;
}

std::string encode_png(const Tensor& pixels, bool is_mask) {
  const Shape& shape = pixels.shape();
  png_image image = {.version = PNG_IMAGE_VERSION,
                     .width = static_cast<png_uint_32>(shape[1]),
                     .height = static_cast<png_uint_32>(shape[0]),
                     .format = is_mask         ? PNG_FORMAT_RGB_COLORMAP
                               : shape[2] == 3 ? PNG_FORMAT_RGB
                                               : PNG_FORMAT_GRAY,
                     .colormap_entries = is_mask ? 256U : 0U};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, 0);
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels.data(), 0, mask_palette().data()) == 0) {
    fail("cannot make a PNG: {}", image.message);
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace pirogue::cli
