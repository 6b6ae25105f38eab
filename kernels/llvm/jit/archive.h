#pragma once

#include <map>
#include <optional>
#include <string>

#include "support/files.h"
#include "support/target.h"

namespace pirogue::jit {

/// Names the libraries that generate code.
std::string this_build();
/// What the archive is compiled for: every CPU with the host's instruction set.
CpuTarget archive_target();

/// The object files that were compiled when Pirogue was built, for the instruction set in use. They are one file beside
/// this library, and are trusted as it is. The file is `this_build`, then each key and its object, each after its size.
class Archive {
 public:
  /// Empty if there is no such file, or it belongs to another build.
  Archive();

  static void write(const std::map<std::string, std::string>& objects);

  std::optional<std::string_view> find(std::string_view key) const;

 private:
  FileBytes file_;
  std::map<std::string_view, std::string_view> objects_;
};

}  // namespace pirogue::jit
