#pragma once

#include "translator/model.h"

namespace pirogue {

/// Reads a model of any format, told by its content. `path` is a file, a folder, or a file without its suffix.
Model open_model(Context& context, const Path& path, const LoadOptions& options = {});

/// The same, for a caller that needs the program: fails with a list of every unsupported op.
Program load(Context& context, const Path& path, const LoadOptions& options = {});

/// The program of a model that was opened from `path`.
Program take_program(Model& model, const Path& path);

}  // namespace pirogue
