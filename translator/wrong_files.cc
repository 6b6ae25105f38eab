#include "translator/wrong_files.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "support/error.h"

namespace pirogue {
namespace {

using namespace std::string_view_literals;

struct Archive {
  std::string_view magic, kind, command;
  size_t offset = 0;
};

constexpr std::array<Archive, 8> kArchives = {{
    {.magic = "\x1F\x8B\x08", .kind = "compressed with gzip", .command = "tar xf or gunzip"},
    {.magic = "\xFD\x37zXZ", .kind = "compressed with xz", .command = "tar xf or unxz"},
    {.magic = "\x28\xB5\x2F\xFD", .kind = "compressed with zstd", .command = "tar xf or unzstd"},
    {.magic = "BZh", .kind = "compressed with bzip2", .command = "tar xf or bunzip2"},
    {.magic = "PK\3\4", .kind = "a zip archive", .command = "unzip"},
    {.magic = "7z\xBC\xAF", .kind = "a 7z archive", .command = "7z x"},
    {.magic = "ustar\0"sv, .kind = "a tar archive", .command = "tar xf", .offset = 257},
    {.magic = "ustar  \0"sv, .kind = "a tar archive", .command = "tar xf", .offset = 257},
}};

bool is_web_page(std::string_view bytes) {
  std::string start(bytes.substr(0, 256));
  start.erase(0, start.find_first_not_of("\xEF\xBB\xBF \t\r\n"));
  std::ranges::transform(start, start.begin(), [](unsigned char c) { return std::tolower(c); });
  return start.starts_with("<!doctype html") || start.starts_with("<html");
}

bool is_lfs_pointer(std::string_view bytes) { return bytes.starts_with("version https://git-lfs"); }

}  // namespace

void refuse_placeholder(std::string_view bytes) {
  if (is_lfs_pointer(bytes)) fail("this is a Git LFS pointer; fetch the file with git lfs pull");
  if (is_web_page(bytes)) fail("this is an HTML page; download the file itself, by the page's raw or download link");
}

void refuse_archive(std::string_view bytes) {
  for (const auto& [magic, kind, command, offset] : kArchives) {
    if (bytes.size() > offset && bytes.substr(offset).starts_with(magic)) {
      fail("this is {}; unpack it first, with {}", kind, command);
    }
  }
}

bool is_missing(const Path& path) {
  std::error_code ignored;
  return is_file(path) ? is_lfs_pointer(FileBytes(path).view()) : !std::filesystem::exists(path, ignored);
}

}  // namespace pirogue
