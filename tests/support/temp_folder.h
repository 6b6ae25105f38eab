#pragma once

#include <string>
#include <string_view>

#include "pir/attribute.h"
#include "support/files.h"

namespace pirogue::test {

/// A new, empty folder that goes with all that is in it.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const Path& path() const { return path_; }
  Path operator/(const Path& name) const { return path_ / name; }

  /// Makes the folders on the way, and gives the file's whole path.
  Path write(const Path& name, std::string_view bytes) const;
  std::string read(const Path& name) const;
  /// Every file under the folder, sorted, hidden ones too.
  Strings files() const;

 private:
  Path path_;
};

}  // namespace pirogue::test
