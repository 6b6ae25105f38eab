#include "kernels/llvm/jit/archive.h"

#include "support/build_id.h"
#include "support/error.h"
#include "support/shared_library.h"

namespace pirogue::jit {
namespace {

Path archive_path() {
  return library_at(reinterpret_cast<const void*>(&this_build)).parent_path() / "private" /
         fmt::format("microkernels-{}", archive_target().name);
}

}  // namespace

std::string this_build() {
  return fmt::format("Pirogue {} {}", build_id_at(reinterpret_cast<const void*>(&cpu_target)),
                     build_id_at(reinterpret_cast<const void*>(&this_build)));
}

CpuTarget archive_target() { return isa_target(host_target().architecture, host_target().isa); }

Archive::Archive() {
  const Path path = archive_path();
  if (!is_file(path)) return;
  file_ = FileBytes(path);
  ByteReader reader(file_.view());
  const auto next = [&] { return reader.take(reader.take<uint32_t>()); };
  with_location(path.string(), [&] {
    for (const bool is_ours = next() == this_build(); is_ours && reader.left() > 0;) {
      const std::string_view key = next();
      objects_[key] = next();
    }
  });
}

void Archive::write(const std::map<std::string, std::string>& objects) {
  AtomicFile file(archive_path());
  const auto append = [&](std::string_view bytes) {
    const auto size = static_cast<uint32_t>(bytes.size());
    file.write({reinterpret_cast<const char*>(&size), sizeof size});
    file.write(bytes);
  };
  append(this_build());
  for (const auto& [key, object] : objects) {
    append(key);
    append(object);
  }
  file.commit();
}

std::optional<std::string_view> Archive::find(std::string_view key) const {
  const auto found = objects_.find(key);
  return found == objects_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace pirogue::jit
