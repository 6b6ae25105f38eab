#include "tools/plugin_loader.h"

#include <cstring>

#include "kernels/plugin.h"
#include "support/shared_library.h"

namespace pirogue {
namespace {

void check_version(std::string_view bytes) {
  // Notes come first, so little of a large library is read.
  const size_t start = bytes.find(reinterpret_cast<const char*>(&kPluginNote), 0, offsetof(PluginNote, version));
  if (start == std::string_view::npos) fail("this is not a plug-in: it was not built with <pirogue/plugin.h>");
  const auto note = ByteReader(bytes.substr(start)).take<PluginNote>();
  const std::string_view version(note.version, strnlen(note.version, sizeof note.version));
  if (version != kPluginNote.version) {
    fail("this plug-in was built for Pirogue {}, and this is {}; build it again", version, kPluginNote.version);
  }
}

}  // namespace

void load_plugin(const Path& path, Context& context, KernelRegistry& registry) {
  const FileBytes content(path);
  with_location(path.string(), [&] {
    check_shared_library(content.view());
    check_version(content.view());
    const SharedLibrary library =
        with_location("cannot be loaded", [&] { return SharedLibrary(std::filesystem::absolute(path)); });
    const auto entry = library.find<decltype(&pirogue_register)>("pirogue_register");
    if (!entry) fail("this is not a plug-in: it does not define pirogue_register");
    entry(context, registry);
  });
}

}  // namespace pirogue
