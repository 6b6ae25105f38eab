#pragma once

#include <CLI/CLI.hpp>

#include "tools/cli/commands.h"

namespace pirogue::cli {

/// The flags that say how a picture becomes an input.
void add_picture_flags(CLI::App& command, Arguments& arguments);

}  // namespace pirogue::cli
