#include "tools/cli/media/codecs.h"

extern "C" void pirogue_start_media(pirogue::cli::Media& media) {
  using namespace pirogue::cli;
  media = {
      .decode_picture = decode_picture, .encode_png = encode_png, .read_sound = read_sound, .read_config = read_config};
}
