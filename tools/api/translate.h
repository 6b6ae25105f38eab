#pragma once

#include "tools/api/options.h"

/// `translate`, with the choice of stage that the command line offers.
namespace pirogue {

/// Takes the program of `model` to `stage`, or to `tensor` if the precision or the gradients of `options` need that.
/// With `passes`, it runs only those. The program is verified after each.
Program lowered(SourceModel& model, const Path& path, Options options, Stage stage, const Strings& passes = {});

/// Gives a line for each run-time check and each property of the metadata that the file lacks.
Strings translate_at(Stage stage, Engine& engine, const Path& source, const Path& target, const Options& options);

}  // namespace pirogue
