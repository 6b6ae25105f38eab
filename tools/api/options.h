#pragma once

#include "executor/passes/pipeline.h"
#include "tools/api/option_values.h"
#include "tools/engine.h"
#include "translator/model.h"

/// What each layer takes from the public `Options`.
namespace pirogue {

EngineOptions engine_options(const Options& options);
/// The dialects of `options`, and no back end: enough to build, read and write programs.
EngineOptions without_backends(const Options& options);
Precision precision_of(const Options& options);
/// Fills what `options` leave at its default from the precision that a model was saved with.
void inherit(Options& options, const Precision& saved);
Options unquantized(Options options);
CompileOptions compile_options(const Options& options);
/// Runs the startup program, if there is one.
LoadOptions load_options(const Options& options);

}  // namespace pirogue
