#include "tools/cli/destination.h"

#include <set>

#include "tools/cli/png_output.h"

namespace pirogue::cli {
namespace {

namespace fs = std::filesystem;

/// The stem of each call's picture or sound, or its whole name if two have one stem. Empty unless each call has one.
Strings names_of(const Calls& calls) {
  std::set<Path> stems;
  for (size_t call = 0; call < calls.size(); ++call) stems.insert(calls.subject(call).stem());
  Strings names;
  for (size_t call = 0; call < calls.size() && !stems.contains(""); ++call) {
    names.push_back(stems.size() == calls.size() ? calls.subject(call).stem() : calls.subject(call).filename());
  }
  return names;
}

Path real_path(const Path& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

}  // namespace

bool names_folder(const std::string& path) {
  std::error_code ignored;
  return path.ends_with('/') || fs::is_directory(path, ignored);
}

Destination::Destination(const Arguments& arguments, const Calls& calls)
    : path_(arguments.output),
      is_folder_(names_folder(arguments.output)),
      is_png_(is_folder_ ? arguments.png : path_.extension() == ".png"),
      channels_(calls.channels().value_or(arguments.preprocessing.channels.value_or(Channels::Rgb))),
      range_(arguments.range),
      names_(arguments.epochs == 1 ? names_of(calls) : Strings()) {
  const size_t count = calls.size() * arguments.epochs;
  if (!is_folder_ && (count > 1 || (!is_png_ && (arguments.png || !arguments.output.ends_with(".npz"))))) {
    throw UsageError("-o takes a .npz or .png file for one call, or a folder that ends in / for any number");
  }
  if (!is_png_) return;
  std::set<Path> inputs;
  for (const Path& file : calls.files()) inputs.insert(real_path(file));
  for (size_t call = 0; call < count; ++call) {
    if (is_file(file_for(call)) && inputs.contains(real_path(file_for(call)))) {
      throw UsageError(fmt::format("-o would write over the input {}", file_for(call).string()));
    }
  }
}

Path Destination::file_for(size_t call) const {
  if (!is_folder_) return path_;
  return path_ / ((names_.empty() ? std::to_string(call) : names_[call]) + (is_png_ ? ".png" : ".npz"));
}

void Destination::write(size_t call, const arrays::NamedArrays& outputs) const {
  std::error_code error;
  if (is_folder_) fs::create_directories(path_, error);
  if (error) fail("cannot make the folder {}: {}", path_.string(), error.message());
  const Path path = file_for(call);
  if (!is_png_) return arrays::write_npz(path, outputs);
  const std::string bytes =
      with_location("cannot write " + path.string(), [&] { return png_of(outputs, channels_, range_); });
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace pirogue::cli
