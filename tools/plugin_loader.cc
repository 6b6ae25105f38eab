#include "tools/plugin_loader.h"

#include <dlfcn.h>
#include <elf.h>

#include <cstring>

#include "kernels/plugin.h"

namespace pirogue {
namespace {

void check_library(std::string_view bytes) {
  if (!bytes.starts_with(ELFMAG)) fail("this is not a shared library");
  // The system's loader would crash on a file that is cut short. The section headers come last.
  const auto header = ByteReader(bytes).take<Elf64_Ehdr>();
  ByteReader(bytes).take(header.e_shoff + size_t{header.e_shnum} * header.e_shentsize);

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

// A library is never unloaded: its threads and static objects may outlive the engine.
void load_plugin(const Path& path, Context& context, KernelRegistry& registry) {
  const FileBytes content(path);
  with_location(path.string(), [&] {
    check_library(content.view());
    void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!library) fail("cannot be loaded: {}", dlerror());
    void* entry = dlsym(library, "pirogue_register");
    if (!entry) fail("this is not a plug-in: it does not define pirogue_register");
    reinterpret_cast<decltype(&pirogue_register)>(entry)(context, registry);
  });
}

}  // namespace pirogue
