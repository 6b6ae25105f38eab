#pragma once

#include <string_view>

#include "support/error.h"

namespace pirogue {

/// A clone made without Git LFS has a text pointer instead of each large file.
inline void refuse_lfs_pointer(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs")) fail("this is a Git LFS pointer; fetch the file with git lfs pull");
}

}  // namespace pirogue
