#include "translator/arrays/npz.h"

#include <zip.h>

#include <deque>
#include <memory>

#include "support/text.h"
#include "translator/arrays/npy.h"

namespace pirogue::arrays {
namespace {

constexpr std::string_view kSuffix = ".npy";

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Archive open_archive(const Path& path, int flags) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), flags, &code), zip_discard);
  if (archive) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  fail("{}", cause);
}

// Reads in chunks, so that a false size in the entry cannot force a large allocation.
std::string read_entry(zip_t* archive, zip_uint64_t index) {
  constexpr size_t kPiece = 1 << 20;
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, index, 0), zip_fclose);
  if (!file) fail("{}", zip_strerror(archive));
  std::string bytes;
  for (zip_int64_t count = 1; count > 0;) {
    const size_t filled = bytes.size();
    bytes.resize(filled + kPiece);
    count = zip_fread(file.get(), &bytes[filled], kPiece);
    if (count < 0) fail("{}", zip_file_strerror(file.get()));
    bytes.resize(filled + count);
  }
  return bytes;
}

}  // namespace

NamedArrays read_npz(const Path& path) {
  return with_location("cannot read " + path.string(), [&] {
    const Archive archive = open_archive(path, ZIP_RDONLY);
    NamedArrays arrays;
    for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
      const char* stored_name = zip_get_name(archive.get(), index, ZIP_FL_ENC_RAW);
      std::string name = stored_name ? stored_name : "";
      if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
      arrays.emplace_back(name,
                          with_location(quote(name), [&] { return parse_npy(read_entry(archive.get(), index)); }));
    }
    return arrays;
  });
}

// libzip writes to a temporary file, and renames it on closing.
void write_npz(const Path& path, const NamedArrays& arrays) {
  if (arrays.empty()) {
    // libzip would write no file for an empty archive.
    AtomicFile file(path);
    file.write(std::string("PK\5\6").append(18, 0));
    return file.commit();
  }
  with_location("cannot write " + path.string(), [&] {
    std::deque<std::string> contents;
    Archive archive = open_archive(path, ZIP_CREATE | ZIP_TRUNCATE);
    for (const auto& [name, tensor] : arrays) {
      if (name.find('\0') != std::string::npos) fail("{}: a key cannot hold a null byte", quote(name));
      const std::string& bytes = contents.emplace_back(format_npy(tensor));
      zip_source_t* source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
      const zip_int64_t index =
          source ? zip_file_add(archive.get(), (name + std::string(kSuffix)).c_str(), source, ZIP_FL_ENC_GUESS) : -1;
      if (index < 0) zip_source_free(source);
      if (index < 0 || zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) != 0) {
        fail("{}: {}", quote(name), zip_strerror(archive.get()));
      }
    }
    if (zip_close(archive.get()) != 0) fail("{}", zip_strerror(archive.get()));
    std::ignore = archive.release();
  });
}

}  // namespace pirogue::arrays
