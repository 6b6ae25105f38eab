#include "translator/load.h"

#include <algorithm>

#include "dialects/autodiff/programs.h"
#include "dialects/cf/defaults.h"
#include "pir/clone.h"
#include "pir/parser.h"
#include "support/text.h"
#include "translator/json/reader.h"
#include "translator/legacy/reader.h"
#include "translator/onnx/read/reader.h"
#include "translator/paddle/input_types.h"
#include "translator/pir_file/pir_file.h"
#include "translator/wrong_files.h"

namespace pirogue {
namespace {

constexpr std::array<std::string_view, 4> kSuffixes = {".pdmodel", ".pir", ".json", ".onnx"};

Path program_in_folder(const Path& folder) {
  for (const char* name : {"__model__", "model"}) {
    if (is_file(folder / name)) return folder / name;
  }
  std::error_code error;
  const std::vector<Path> entries(std::filesystem::directory_iterator(folder, error), {});
  if (error) fail("cannot read {}: {}", folder.string(), error.message());
  for (const std::string_view suffix : kSuffixes) {
    Strings names;
    for (const Path& entry : entries) {
      // macOS leaves a hidden ._twin of each file in archives.
      if (entry.extension() != suffix || entry.filename().string().starts_with('.') || !is_file(entry)) continue;
      // Models are published with other JSON beside them.
      if (suffix != ".json" || FileBytes(entry).view().find("base_code") != std::string_view::npos) {
        names.push_back(entry.filename());
      }
    }
    std::ranges::sort(names);
    if (names.size() > 1) fail("{} holds several models; name one of {}", folder.string(), join(names));
    if (names.size() == 1) return folder / names[0];
  }
  fail("{} holds no model: there is no __model__, .pdmodel, .json, .onnx or .pir in it", folder.string());
}

Path find_program(const Path& path) {
  if (is_file(path)) return path;
  for (const std::string_view suffix : kSuffixes) {
    if (Path file = Path(path).concat(suffix); is_file(file)) return file;
  }
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return program_in_folder(path);
  fail("{}: no such file or folder", path.string());
}

/// These come first, since some begin as a model might.
void refuse_known_files(std::string_view bytes) {
  refuse_placeholder(bytes);
  if (bytes.starts_with(kCompiledFileMagic)) {
    fail(
        "this is a compiled model. It holds machine code, so only pirogue-run and load_compiled load it; use those "
        "only on a file that you would run as a program");
  }
  if (bytes.starts_with("PK") && bytes.substr(0, 256).find("/data.pkl") != std::string_view::npos) {
    fail("this is a PyTorch file; export the model with torch.onnx.export");
  }
  if (bytes.starts_with("PK") && bytes.substr(0, 256).find(".npy") != std::string_view::npos) {
    fail("this is not a model, but a .npz file of arrays; the model comes before its inputs");
  }
  refuse_archive(bytes);
  // A FlatBuffer names its schema after the offset of its root.
  if (bytes.size() > 8 && bytes.substr(3, 5) == std::string_view("\0ORTM", 5)) {
    fail("this is in ONNX Runtime's own .ort format; use the .onnx file that it was made from");
  }
}

[[noreturn]] void fail_as_other_file(std::string_view bytes) {
  if (bytes.empty()) fail("the file is empty");
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) fail("this is UTF-16 text; save it as UTF-8");
  if (bytes.starts_with(std::string_view("\0\0\0\0", 4)) || bytes.starts_with('\x80')) {
    fail("this is not a model, but looks like a file of weights; name the program beside it");
  }
  fail("this is not a model: neither a Paddle program, nor ONNX, nor .pir text");
}

void separate_defaults(SourceModel& model) {
  if (!model.program || !cf::has_defaults(*model.program)) return;
  model.with_defaults = std::move(model.program);
  model.program = cf::fold_defaults(*model.with_defaults);
}

void pin_shapes(Program& program, const std::map<std::string, Shape>& shapes) {
  std::map<std::string, int64_t> ranks;
  for (const Value* input : inputs_of_any_rank(program)) {
    const auto pinned = shapes.find(input->name());
    if (pinned == shapes.end() || std::ssize(pinned->second) == input->type().rank()) continue;
    ranks[input->name()] = std::ssize(pinned->second);
  }
  set_input_ranks(program, ranks);
  program = with_input_shapes(program, shapes);
}

void adapt(Program& program, const Path& file, const LoadOptions& options) {
  if (!options.shapes.empty()) pin_shapes(program, options.shapes);
  if (options.gradients) with_location(file.string(), [&] { autodiff::add_gradients(program, *options.gradients); });
}

SourceModel read(Context& context, const Path& file, const FileBytes& content, const LoadOptions& options) {
  const std::string_view bytes = content.view();
  SourceModel model = with_location(file.string(), [&] {
    refuse_known_files(bytes);
    if (looks_like_program_text(bytes)) return pir_file::read(context, file, bytes, options);
    if (json::looks_like_program(bytes)) return json::read(context, file, bytes, options);
    if (onnx::looks_like_model(bytes)) return onnx::read(context, file, content, options);
    if (legacy::looks_like_program(bytes)) return legacy::read(context, file, bytes, options);
    fail_as_other_file(bytes);
  });
  with_location(file.string(), [&] { separate_defaults(model); });
  if (model.program) adapt(*model.program, file, options);
  if (model.with_defaults) adapt(*model.with_defaults, file, options);
  return model;
}

}  // namespace

SourceModel open_model(Context& context, const Path& path, const LoadOptions& options) {
  const Path file = find_program(path);
  return read(context, file, FileBytes(file), options);
}

SourceModel open_model_bytes(Context& context, std::string_view bytes, const LoadOptions& options) {
  LoadOptions settled = options;
  // There is nowhere to look for them.
  if (!options.weights && !options.weight_bytes) settled.weight_bytes = "";
  return read(context, kInMemory, FileBytes::borrowing(bytes), settled);
}

Program take_program(SourceModel& model, const Path& path) {
  if (!model.program) fail("{}: unsupported ops: {}", path.string(), join(model.summary.unsupported_ops));
  return std::move(*model.program);
}

Program take_source(SourceModel& model, const Path& path) {
  return model.with_defaults ? std::move(*model.with_defaults) : take_program(model, path);
}

SourceModel model_of(Program program) {
  SourceModel model = {.program = std::move(program)};
  separate_defaults(model);
  return model;
}

Program load(Context& context, const Path& path, const LoadOptions& options) {
  SourceModel model = open_model(context, path, options);
  return take_program(model, path);
}

}  // namespace pirogue
