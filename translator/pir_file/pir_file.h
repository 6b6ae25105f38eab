#pragma once

#include "translator/model.h"

/// Pirogue's own files: the text form in `X.pir`, and its weights in `X.safetensors`.
namespace pirogue::pir_file {

SourceModel read(Context& context, const Path& path, std::string_view text, const LoadOptions& options);
/// The program is yet to be lowered to `precision`.
void write(const Program& program, const Path& path, const Precision& precision, const Metadata& metadata);
/// What `write` would put in the two files.
std::pair<std::string, std::string> bytes_of(const Program& program, const Precision& precision,
                                             const Metadata& metadata);

}  // namespace pirogue::pir_file
