#pragma once

#include "support/tensor.h"

namespace pirogue {

/// A private temporary file with no name. What is written to it can be read as tensors, which take no memory until
/// they are read, and which keep the file.
class PageFile {
 public:
  /// Where there is no such file to be had, every write fails.
  explicit PageFile(size_t size);
  PageFile(const PageFile&) = delete;
  PageFile& operator=(const PageFile&) = delete;
  ~PageFile();

  /// With the padding that `allocate_bytes` gives.
  static size_t room_for(const Tensor& tensor) { return whole_cache_lines(tensor.byte_size() + 1); }

  bool write(size_t offset, const Tensor& tensor) const;
  /// These take what was written at `offset`.
  Tensor mapped(size_t offset, const Tensor& tensor) const;
  void erase(size_t offset, const Tensor& tensor) const;

 private:
  int handle_ = -1;
  std::shared_ptr<std::byte> mapping_;
};

}  // namespace pirogue
