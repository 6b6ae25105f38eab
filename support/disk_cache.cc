#include "support/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <optional>

#include "support/error.h"

namespace pirogue {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSuffix = ".code";
constexpr size_t kTrimsInLimit = 64;

std::string hash_of(std::string_view bytes) { return fmt::format("{:016x}", std::hash<std::string_view>()(bytes)); }

bool is_closed_to_others(const struct stat& status) { return (status.st_mode & (S_IWGRP | S_IWOTH)) == 0; }

/// A symbolic link is not, since all may write to one.
bool is_own(const Path& path) {
  struct stat status = {};
  return lstat(path.c_str(), &status) == 0 && status.st_uid == geteuid() && is_closed_to_others(status);
}

/// Whether only this user, and root, can replace what this user keeps in `folder`. That holds of /tmp.
bool is_safe_parent(const Path& folder) {
  struct stat status = {};
  return stat(folder.c_str(), &status) == 0 && (status.st_uid == geteuid() || status.st_uid == 0) &&
         (is_closed_to_others(status) || (status.st_mode & S_ISVTX) != 0);
}

void make_private_folders(const Path& folder) {
  if (folder.empty() || fs::exists(folder)) return;
  make_private_folders(folder.parent_path());
  mkdir(folder.c_str(), S_IRWXU);
}

/// A folder that is held open, so that no other can be put in its place once it has been checked.
class HeldFolder {
 public:
  explicit HeldFolder(const Path& folder)
      : handle_(open(folder.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) {}
  HeldFolder(const HeldFolder&) = delete;
  HeldFolder& operator=(const HeldFolder&) = delete;
  ~HeldFolder() {
    if (handle_ >= 0) close(handle_);
  }

  Path path() const { return fmt::format("/proc/self/fd/{}/.", handle_); }
  bool is_private() const { return is_own(path()) && is_safe_parent(path() / ".."); }

 private:
  int handle_;
};

/// An entry is the key, then the value's hash, then the value.
std::optional<std::string> read_entry(const Path& path, std::string_view key) {
  try {
    const FileBytes file(path);
    ByteReader reader(file.view());
    if (reader.take(key.size()) != key) return std::nullopt;
    const std::string_view hash = reader.take(hash_of("").size()), value = reader.take(reader.left());
    return hash == hash_of(value) ? std::optional<std::string>(value) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

Path DiskCache::folder_for(std::string_view name) {
  if (const char* own = std::getenv("PIROGUE_CACHE_DIR")) return *own ? Path(own) / name : Path();
  if (const char* caches = std::getenv("XDG_CACHE_HOME"); caches && *caches) return Path(caches) / "pirogue" / name;
  const char* home = std::getenv("HOME");
  return home && *home ? Path(home) / ".cache/pirogue" / name : Path();
}

std::string DiskCache::find_or(std::string_view key, const std::function<std::string()>& make) const {
  if (folder_.empty()) return make();
  const Path name = hash_of(key).append(kSuffix);
  if (const HeldFolder held(folder_); held.is_private() && is_own(held.path() / name)) {
    if (auto found = read_entry(held.path() / name, key)) {
      std::error_code ignored;
      fs::last_write_time(held.path() / name, fs::file_time_type::clock::now(), ignored);
      return std::move(*found);
    }
  }
  std::string value = make();
  store(name, std::string(key) + hash_of(value) + value);
  return value;
}

void DiskCache::store(const Path& name, std::string_view entry) const {
  try {
    make_private_folders(folder_);
    const HeldFolder held(folder_);
    if (!held.is_private()) return;
    // A new file has the umask's permissions, so nobody else may be able to reach it.
    fs::permissions(held.path(), fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove);
    AtomicFile file(held.path() / name);
    file.write(entry);
    file.commit();
    fs::permissions(held.path() / name, fs::perms::owner_read | fs::perms::owner_write);
    // Trimming looks at every entry, which for each kernel of a model would take longer than compiling it.
    const size_t before = stored_bytes_.fetch_add(entry.size()), step = limit_ / kTrimsInLimit + 1;
    if (before == 0 || before / step != (before + entry.size()) / step) trim(held.path());
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): the next process compiles it again
  }
}

void DiskCache::trim(const Path& folder) const {
  std::multimap<fs::file_time_type, fs::directory_entry, std::greater<>> newest_first;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() == kSuffix) newest_first.emplace(entry.last_write_time(), entry);
  }
  size_t total = 0;
  for (const auto& [time, entry] : newest_first) {
    total += entry.file_size();
    if (total > limit_) fs::remove(entry);
  }
}

}  // namespace pirogue
