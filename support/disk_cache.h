#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "support/files.h"

namespace pirogue {

/// Compiled code that is kept between processes, which may share the folder. An entry is used only if it holds the
/// whole key and its checksum is right, and a folder that cannot be written only costs time.
///
/// Whoever can write an entry can run code as this user. So folders and entries are made private, and one that is
/// another's, or that others may write to, is not used.
class DiskCache {
 public:
  /// `name` under `$PIROGUE_CACHE_DIR`, `$XDG_CACHE_HOME/pirogue` or `~/.cache/pirogue`. Empty, for no cache, if the
  /// first of those is set and empty.
  static Path folder_for(std::string_view name);

  /// Past `limit` bytes, the entries that were used longest ago are removed. That is looked at on the first store,
  /// and then now and again.
  explicit DiskCache(Path folder, size_t limit = size_t{256} << 20) : folder_(std::move(folder)), limit_(limit) {}

  std::string find_or(std::string_view key, const std::function<std::string()>& make) const;

 private:
  void store(const Path& name, std::string_view entry) const;
  void trim(const Path& folder) const;

  Path folder_;
  size_t limit_;
  mutable std::atomic<size_t> stored_bytes_ = 0;
};

}  // namespace pirogue
