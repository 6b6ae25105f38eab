#pragma once

#include "translator/model.h"

/// Pirogue's own files: the text form in `X.pir`, and its weights in `X.safetensors`.
namespace pirogue::pir_file {

SourceModel read(Context& context, const Path& path, std::string_view text, const LoadOptions& options);
/// A half `precision` is one that the program is yet to be lowered to.
void write(const Program& program, const Path& path, DType precision = DType::F32);
/// What `write` would put in the two files.
std::pair<std::string, std::string> bytes_of(const Program& program, DType precision = DType::F32);

}  // namespace pirogue::pir_file
