#pragma once

#include "pir/printer.h"
#include "translator/files.h"
#include "translator/legacy/desc.h"

namespace pirogue::legacy {

/// The saved variables of a program, by name: from `given`, or else from beside `program_path`, in one combined
/// file or a file for each. Each is checked against what the program declares.
Weights read_weights(const ProgramDesc& program, const Path& program_path, const std::optional<Path>& given);

/// How many bytes those variables take, by their declarations.
size_t declared_weight_bytes(const ProgramDesc& program);

}  // namespace pirogue::legacy
