#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace pirogue {

/// A private temporary file with no name, in `$TMPDIR` or /var/tmp.
class SpillFile {
 public:
  /// If none can be made, every `append` fails.
  SpillFile();
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;
  ~SpillFile();

  /// Gives the offset, or nothing if the bytes could not be written. One thread at a time may call it.
  std::optional<size_t> append(std::string_view bytes);
  void read(size_t offset, std::byte* to, size_t count) const;

 private:
  int handle_;
  size_t size_ = 0;
};

}  // namespace pirogue
