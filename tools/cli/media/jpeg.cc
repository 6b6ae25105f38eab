#include "tools/cli/media/codecs.h"
// These need <cstdio> first, and the second needs the first.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace pirogue::cli {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;

/// libjpeg keeps all its memory in the decoder, so an exception may leave it as a `longjmp` would.
[[noreturn]] void on_error(j_common_ptr decoder) {
  if (decoder->err->msg_code == JWRN_JPEG_EOF) fail("the JPEG is cut short");
  char reason[JMSG_LENGTH_MAX];
  decoder->err->format_message(decoder, reason);
  fail("the JPEG cannot be read: {}", reason);
}

/// After these warnings, libjpeg would make up the pixels that it has lost.
void on_message(j_common_ptr decoder, int /*level*/) {
  for (const int code : {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE, JWRN_MUST_RESYNC}) {
    if (decoder->err->msg_code == code) on_error(decoder);
  }
}

/// Adobe's files, which nearly all are, store each ink inverted.
void cmyk_to_rgb(std::span<uint8_t> pixels, bool is_inverted) {
  const int flip = is_inverted ? 0 : 255;
  for (size_t at = 0; at < pixels.size(); at += 4) {
    for (size_t c = 0; c < 3; ++c) pixels[at + c] = ((pixels[at + c] ^ flip) * (pixels[at + 3] ^ flip) + 127) / 255;
  }
}

std::string exif_of(const jpeg_decompress_struct& decoder) {
  for (const jpeg_marker_struct* marker = decoder.marker_list; marker; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(kExifMark)) return std::string(data.substr(kExifMark.size()));
  }
  return "";
}

}  // namespace

StoredPicture decode_jpeg(std::string_view bytes, int64_t max_pixels) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct decoder = {.err = jpeg_std_error(&errors)};
  errors.error_exit = on_error;
  errors.emit_message = on_message;
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> owner(&decoder,
                                                                                          jpeg_destroy_decompress);
  jpeg_create_decompress(&decoder);
  jpeg_mem_src(&decoder, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_save_markers(&decoder, kExifMarker, 0xFFFF);
  jpeg_read_header(&decoder, TRUE);
  const Size size = {decoder.image_width, decoder.image_height};
  check_pixel_count(size, max_pixels);
  const bool is_cmyk = decoder.num_components == 4;
  decoder.out_color_space = is_cmyk ? JCS_CMYK : JCS_RGB;
  jpeg_start_decompress(&decoder);

  const int64_t channels = decoder.output_components;
  StoredPicture picture = {Tensor(DType::U8, {size.height, size.width, channels}), exif_of(decoder)};
  const std::span pixels(reinterpret_cast<uint8_t*>(picture.pixels.data()), picture.pixels.byte_size());
  while (decoder.output_scanline < decoder.output_height) {
    JSAMPROW row = &pixels[decoder.output_scanline * size.width * channels];
    jpeg_read_scanlines(&decoder, &row, 1);
  }
  if (is_cmyk) cmyk_to_rgb(pixels, decoder.saw_Adobe_marker != 0);
  return picture;
}

}  // namespace pirogue::cli
