#include "tools/api/page_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>

namespace pirogue {

PageFile::PageFile(size_t size) {
  // Going over this limit is a signal, and not an error.
  rlimit limit = {};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size > limit.rlim_cur) return;
  // /tmp is often memory.
  const char* folder = std::getenv("TMPDIR");
  handle_ = open(folder && *folder ? folder : "/var/tmp", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (handle_ < 0 || ftruncate(handle_, static_cast<off_t>(size)) != 0) return;
  void* first = mmap(nullptr, size, PROT_READ, MAP_SHARED, handle_, 0);
  if (first != MAP_FAILED) mapping_.reset(static_cast<std::byte*>(first), [size](void* all) { munmap(all, size); });
}

PageFile::~PageFile() {
  if (handle_ >= 0) close(handle_);
}

bool PageFile::write(size_t offset, const Tensor& tensor) const {
  if (!mapping_) return false;
  for (std::string_view rest = tensor.bytes(); !rest.empty();) {
    const ssize_t written = pwrite(handle_, rest.data(), rest.size(), static_cast<off_t>(offset));
    if (written <= 0) return false;
    rest.remove_prefix(written);
    offset += written;
  }
  return true;
}

Tensor PageFile::mapped(size_t offset, const Tensor& tensor) const {
  return {tensor.dtype(), tensor.shape(), {mapping_, mapping_.get() + offset}};
}

void PageFile::erase(size_t offset, const Tensor& tensor) const {
  fallocate(handle_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
            static_cast<off_t>(room_for(tensor)));
}

}  // namespace pirogue
