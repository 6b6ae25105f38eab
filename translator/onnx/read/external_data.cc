#include "translator/onnx/read/external_data.h"

#include <algorithm>

#include "support/text.h"
#include "translator/wrong_files.h"

namespace pirogue::onnx::reading {
namespace {

Path real_path(const Path& path) {
  std::error_code error;
  Path real = std::filesystem::canonical(path, error);
  if (error) fail("cannot read {}: {}", path.string(), error.message());
  return real;
}

bool lies_under(const Path& path, const Path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

Path ExternalData::resolved(const std::string& location) {
  const Path relative(location), folder = model_.has_parent_path() ? model_.parent_path() : Path(".");
  const bool is_plain = !location.empty() && location.find('\0') == std::string::npos && relative.is_relative() &&
                        std::ranges::count(relative, Path("..")) == 0;
  if (is_plain) {
    lacks_a_file_ |= is_missing(folder / relative);
    Path real = real_path(folder / relative);
    // In a hub's cache, the model and its data are both links into one folder of blobs.
    if (lies_under(real, real_path(folder)) || real.parent_path() == real_path(model_).parent_path()) return real;
  }
  fail("the external data {} is not inside the model's folder", quote(location));
}

const FileBytes& ExternalData::whole(const std::string& location) {
  if (!given_) {
    if (!files_.contains(location)) files_.emplace(location, FileBytes(resolved(location)));
    return files_.at(location);
  }
  if (given_->view().empty()) fail("the external data {} was not given", quote(location));
  if (!given_for_) given_for_ = location;
  if (*given_for_ != location) {
    fail("one file of weights cannot stand for both {} and {}", quote(*given_for_), quote(location));
  }
  return *given_;
}

FileSpan ExternalData::bytes(const std::string& location, size_t offset, size_t length) {
  const FileBytes& file = whole(location);
  const std::string_view all = file.view();
  with_location(quote(location), [&] { refuse_placeholder(all); });
  if (offset > all.size() || length > all.size() - offset) {
    fail("{} has {} bytes, so it does not hold {} at offset {}", quote(location), all.size(), length, offset);
  }
  return {file, all.substr(offset, length)};
}

}  // namespace pirogue::onnx::reading
