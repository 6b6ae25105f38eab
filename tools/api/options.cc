#include "tools/api/options.h"

#include "executor/executable.h"
#include "translator/load.h"

namespace pirogue {
namespace {

/// Gives the persistent variables that a Paddle startup program writes.
NamedTensors run_startup(const Path& path, const Options& options) {
  // On `reference`, so that every machine starts from the same weights.
  Engine engine({.backends = Strings{}, .plugins = options.plugins});
  Program program = load(engine.context(), path, {.initial = NamedTensors(), .seed = options.seed.value_or(0)});
  return with_location(path.string(), [&] {
    if (!program.inputs().empty()) fail("this is not a startup program: it has inputs");
    const Executable startup(std::move(program), engine.registry(), {.optimize = false});
    startup.run({});
    return startup.state();
  });
}

}  // namespace

EngineOptions engine_options(const Options& options) {
  return {.backends = options.backends,
          .plugins = options.plugins,
          .device = options.device,
          .kernels = {.allows_tf32 = options.tf32},
          .data_parallel = options.data_parallel};
}

EngineOptions without_backends(const Options& options) {
  return {.backends = Strings{}, .plugins = options.plugins, .data_parallel = options.data_parallel};
}

Precision precision_of(const Options& options) {
  return {.dtype = options.precision, .weight_bits = options.weight_bits, .keep_float = options.keep_float};
}

void inherit(Options& options, const Precision& saved) {
  if (options.precision == DType::F32) options.precision = saved.dtype;
  if (options.weight_bits == 0) options.weight_bits = saved.weight_bits;
  if (options.keep_float.empty() && precision_of(options).quantizes()) options.keep_float = saved.keep_float;
}

Options unquantized(Options options) {
  if (options.precision == DType::I8) options.precision = DType::F32;
  options.weight_bits = 0;
  options.keep_float.clear();
  return options;
}

CompileOptions compile_options(const Options& options) {
  return {.threads = checked_threads(options),
          .optimize = options.optimize,
          .precision = precision_of(options),
          .disabled_passes = options.disabled_passes};
}

LoadOptions load_options(const Options& options) {
  LoadOptions load = {.weights = options.weights,
                      .fetch = options.fetch,
                      .shapes = options.shapes,
                      .seed = options.seed,
                      .gradients = options.wrt};
  if (options.startup) load.initial = run_startup(*options.startup, options);
  return load;
}

}  // namespace pirogue
