#pragma once

#include <CLI/CLI.hpp>

#include "tools/cli/commands.h"

/// What the programs `pirogue` and `pirogue-run` share of their command lines.
namespace pirogue::cli {

void add_threads(CLI::App& sub, Arguments& arguments);
void add_memory_limit(CLI::App& sub, Arguments& arguments);
void add_inputs(CLI::App& sub, Arguments& arguments);
/// These two add the inputs, and all else that is about the calls and not the model.
void add_run_flags(CLI::App& sub, Arguments& arguments);
void add_bench_flags(CLI::App& sub, Arguments& arguments);

/// Runs the command that is named, reports any error, and gives the exit status.
int run_program(const char* name, const char* summary, void (*add_commands)(CLI::App&, Arguments&), int argc,
                char** argv);

}  // namespace pirogue::cli
