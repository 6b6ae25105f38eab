#include "support/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "support/error.h"

namespace pirogue {

FileBytes::FileBytes(const Path& path) {
  std::error_code error;
  size_ = std::filesystem::file_size(path, error);
  if (error) fail("cannot read {}: {}", path.string(), error.message());
  if (size_ == 0) return;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  void* mapped = file < 0 ? MAP_FAILED : mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file, 0);
  const int cause = errno;
  if (file >= 0) close(file);
  if (mapped == MAP_FAILED) fail("cannot read {}: {}", path.string(), std::strerror(cause));
  data_.reset(static_cast<char*>(mapped), [size = size_](char* data) { munmap(data, size); });
  is_mapped_ = true;
}

FileBytes FileBytes::borrowing(std::string_view bytes) {
  FileBytes file;
  file.data_ = {std::shared_ptr<void>(), std::to_address(bytes.begin())};
  file.size_ = bytes.size();
  return file;
}

void FileBytes::copy(std::string_view part, std::byte* to) const {
  constexpr size_t kChunk = size_t{4} << 20;
  for (size_t done = 0; done < part.size(); done += kChunk) {
    const std::string_view chunk = part.substr(done, kChunk);
    std::memcpy(to + done, chunk.data(), chunk.size());
    drop_pages(chunk);
  }
}

void FileBytes::drop_pages(std::string_view part) const {
  // A fault maps the neighbouring pages too, up to a whole huge page.
  constexpr size_t kWindow = size_t{2} << 20, kMinBytes = size_t{16} << 10;
  if (!is_mapped_ || part.size() < kMinBytes) return;
  const size_t offset = part.data() - data_.get(), first = offset / kWindow * kWindow;
  madvise(const_cast<char*>(data_.get()) + first, offset + part.size() - first, MADV_DONTNEED);
}

std::string_view ByteReader::take(size_t count) {
  if (count > rest_.size()) {
    fail("the file is cut short: {} more bytes are needed, and {} are left", count, rest_.size());
  }
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

AtomicFile::AtomicFile(Path path)
    : path_(std::move(path)),
      temporary_(path_.parent_path() / fmt::format(".{}.{}.part", path_.filename().string(), gettid())),
      file_(std::fopen(temporary_.c_str(), "wbe")) {
  if (!file_) fail_writing();
}

AtomicFile::~AtomicFile() {
  std::fclose(file_);
  unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) fail_writing();
}

void AtomicFile::flush() {
  if (std::fflush(file_) != 0 || fsync(fileno(file_)) != 0) fail_writing();
}

void AtomicFile::commit() {
  flush();
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) fail_writing();
}

void AtomicFile::fail_writing() const { fail("cannot write {}: {}", path_.string(), std::strerror(errno)); }

bool is_file(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

}  // namespace pirogue
