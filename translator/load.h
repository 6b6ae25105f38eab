#pragma once

#include "translator/model.h"

namespace pirogue {

/// What errors name in place of a file.
inline constexpr std::string_view kInMemory = "the model in memory";

/// Reads a model of any format, told by its content. `path` is a file, a folder, or a file without its suffix.
SourceModel open_model(Context& context, const Path& path, const LoadOptions& options = {});

/// The same from the bytes of a program, with its weights in `options`. The weights are read from both
/// until `detach_weights` is called.
SourceModel open_model_bytes(Context& context, std::string_view bytes, const LoadOptions& options);

/// `open_model` for a caller that needs the program: fails with a list of every unsupported op.
Program load(Context& context, const Path& path, const LoadOptions& options = {});

/// The program of a model that was opened from `path`.
Program take_program(SourceModel& model, const Path& path);
/// The same, but any inputs that have defaults are still inputs.
Program take_source(SourceModel& model, const Path& path);

/// For a program that no file holds.
SourceModel model_of(Program program);

}  // namespace pirogue
