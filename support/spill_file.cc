#include "support/spill_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "support/error.h"

namespace pirogue {

SpillFile::SpillFile() {
  // /tmp is often memory.
  const char* folder = std::getenv("TMPDIR");
  handle_ = open(folder && *folder ? folder : "/var/tmp", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

SpillFile::~SpillFile() {
  if (handle_ >= 0) close(handle_);
}

std::optional<size_t> SpillFile::append(std::string_view bytes) {
  // Going over this limit is a signal, and not an error.
  rlimit limit = {};
  if (handle_ < 0 || getrlimit(RLIMIT_FSIZE, &limit) != 0 || size_ + bytes.size() > limit.rlim_cur) return std::nullopt;
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pwrite(handle_, bytes.data() + done, bytes.size() - done, static_cast<off_t>(size_ + done));
    if (count <= 0) return std::nullopt;
    done += count;
  }
  return std::exchange(size_, size_ + bytes.size());
}

void SpillFile::read(size_t offset, std::byte* to, size_t count) const {
  for (size_t done = 0; done < count;) {
    const ssize_t got = pread(handle_, to + done, count - done, static_cast<off_t>(offset + done));
    if (got <= 0) fail("cannot read a weight back from its temporary file: {}", std::strerror(errno));
    done += got;
  }
}

}  // namespace pirogue
