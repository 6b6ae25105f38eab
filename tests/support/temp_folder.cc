#include "tests/support/temp_folder.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "support/error.h"

namespace pirogue::test {

namespace fs = std::filesystem;

TempFolder::TempFolder() {
  std::string name = fs::temp_directory_path() / "pirogue-test-XXXXXX";
  if (!mkdtemp(name.data())) fail("cannot make {}", name);
  path_ = name;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

Path TempFolder::write(const Path& name, std::string_view bytes) const {
  Path file = path_ / name;
  fs::create_directories(file.parent_path());
  if (!(std::ofstream(file, std::ios::binary) << bytes << std::flush)) fail("cannot write {}", file.string());
  return file;
}

std::string TempFolder::read(const Path& name) const { return std::string(FileBytes(path_ / name).view()); }

Strings TempFolder::files() const {
  Strings names;
  for (const Path& entry : fs::recursive_directory_iterator(path_)) {
    if (is_file(entry)) names.push_back(entry.lexically_relative(path_));
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace pirogue::test
