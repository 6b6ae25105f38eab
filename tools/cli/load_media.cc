#include "support/shared_library.h"
#include "tools/cli/commands.h"
#include "tools/cli/media/media.h"

namespace pirogue::cli {

const Media& media() {
  static const Media loaded = with_location("cannot load the readers of pictures and sound", [] {
    Media functions{};
    SharedLibrary(library_folder() / "pirogue/private/libpirogue_media.so")
        .find<void (*)(Media&)>("pirogue_start_media")(functions);
    return functions;
  });
  return loaded;
}

}  // namespace pirogue::cli
