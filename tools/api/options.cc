#include "tools/api/options.h"

#include "executor/executable.h"
#include "support/threads.h"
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

CompileOptions compile_options(const Options& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail("threads must be from 1 to {}, or 0 for all that are allowed; found {}", kMaxThreads, options.threads);
  }
  return {.threads = options.threads,
          .optimize = options.optimize,
          .precision = options.precision,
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
