#pragma once

#include <optional>
#include <stdexcept>

#include "executor/executable.h"
#include "executor/passes/pipeline.h"
#include "tools/compare/difference.h"
#include "tools/engine.h"
#include "translator/load.h"

/// The commands of the `pirogue` program. Each prints its results to standard output.
namespace pirogue::cli {

/// Arguments that make no sense together. The exit status is 2, where an `Error` gives 1.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Options {
  std::string model;
  LoadOptions load;
  EngineOptions engine;
  CompileOptions compile;
  Limits limits;
  std::optional<double> timeout;
  size_t memory_limit = 0;

  std::string startup, saved_state;
  size_t save_every = 0, epochs = 1;

  Strings inputs;
  std::string output;
  std::optional<int64_t> opset;
  bool json = false;

  Stage stage = Stage::Paddle;
  Strings passes;
  bool dot = false;
  std::string emit;

  double seconds = 2;
  bool profile = false;
  std::string trace;

  Tolerance tolerance;

  /// With the precision that the model's file states, unless another is asked for.
  Options settled_by(const SourceModel& source) const {
    Options settled = *this;
    settled.compile.precision = source.precision_under(compile.precision);
    return settled;
  }
};

void run(const Options& options);
void translate(const Options& options);
void opt(const Options& options);
void inspect(const Options& options);
void bench(const Options& options);
void compare(const Options& options);
void ops(const Options& options);
void devices(const Options& options);

/// Fails on the name of a pass that the options have and the engine lacks.
void check_pass_names(Engine& engine, const Options& options);

}  // namespace pirogue::cli
