#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace pirogue {

using Path = std::filesystem::path;

/// The bytes of a regular file, mapped for as long as this lives.
class FileBytes {
 public:
  FileBytes() = default;
  explicit FileBytes(const Path& path);
  /// Stands for a file whose content is in memory, which must outlive it and its copies.
  static FileBytes borrowing(std::string_view bytes);

  std::string_view view() const { return {data_.get(), size_}; }

  /// Copies a part of `view()`, which then takes no memory until it is read again.
  void copy(std::string_view part, std::byte* to) const;
  void drop_pages(std::string_view part) const;

 private:
  std::shared_ptr<const char> data_;
  size_t size_ = 0;
  bool is_mapped_ = false;
};

/// Takes values off the front of some bytes. No length is believed before it is checked against what is left.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  size_t left() const { return rest_.size(); }
  std::string_view take(size_t count);
  template <class T>
  T take() {
    T value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

 private:
  std::string_view rest_;
};

/// A file that appears whole or not at all: it is written under another name, which `commit` renames.
class AtomicFile {
 public:
  explicit AtomicFile(Path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  /// Brings the bytes to the disk, so that only the rename is left to fail.
  void flush();
  void commit();

 private:
  [[noreturn]] void fail_writing() const;

  Path path_, temporary_;
  std::FILE* file_;
};

/// Whether `path` is a regular file. A name that cannot be looked up is not.
bool is_file(const Path& path);

}  // namespace pirogue
