#pragma once

#include <map>
#include <optional>

#include "support/files.h"

namespace pirogue::onnx::reading {

/// Some bytes of a file.
struct FileSpan {
  FileBytes file;
  std::string_view bytes;
};

/// The files beside a model that hold its large tensors.
class ExternalData {
 public:
  /// For a model in a file. Only what lies in that file's folder, or under it, is read.
  explicit ExternalData(Path model) : model_(std::move(model)) {}
  /// For a model whose one file of data the caller has chosen, whatever the model calls it.
  explicit ExternalData(FileBytes given) : given_(std::move(given)) {}

  FileSpan bytes(const std::string& location, size_t offset, size_t length);
  bool is_used() const { return given_for_ || !files_.empty(); }
  /// Whether `bytes` has failed for want of a file.
  bool lacks_a_file() const { return lacks_a_file_; }

 private:
  const FileBytes& whole(const std::string& location);
  Path resolved(const std::string& location);

  Path model_;
  std::optional<FileBytes> given_;
  std::optional<std::string> given_for_;
  std::map<std::string, FileBytes> files_;
  bool lacks_a_file_ = false;
};

}  // namespace pirogue::onnx::reading
