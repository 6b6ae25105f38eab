#pragma once

#include <optional>
#include <stdexcept>

#include "tools/api/options.h"
#include "tools/api/session.h"
#include "tools/cli/preprocessing.h"
#include "tools/compare/difference.h"

/// The commands of the programs `pirogue` and `pirogue-run`. Each prints its results to standard output.
namespace pirogue::cli {

/// Arguments that make no sense together. The exit status is 2, where an `Error` gives 1.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The library's options, and those of single commands.
struct Arguments : Options {
  std::string model;
  Limits limits;
  std::optional<double> timeout;

  std::string saved_state;
  size_t save_every = 0, epochs = 1;

  /// Whether the calls are the steps of one session.
  bool in_session = false;
  std::vector<Carry> carries;

  Strings inputs;
  /// What the flags state. It overrides the configuration, part by part.
  Preprocessing preprocessing;
  std::string config, labels;
  int64_t max_pixels = 120'000'000;

  std::string output;
  bool png = false;
  /// The values that are black and white in a PNG, or empty.
  Floats range;
  bool json = false;
  std::optional<std::string> metadata_key;

  Strings targets = {"native"};

  Stage stage = Stage::Paddle;
  Strings passes;
  bool dot = false;
  std::string emit;

  double seconds = 2;
  bool profile = false;
  std::string trace;

  Tolerance tolerance;
};

// Each program defines these two.
Model load_model(const Arguments& arguments);
/// Where libpirogue is, with the module for pictures and sound below it.
Path library_folder();

void run(const Arguments& arguments);
/// The same, or with `data_parallel` as one of the ranks of a job.
void run_on_ranks(const Arguments& arguments);
/// `ranks` is null for a process that runs alone.
void make_calls(const Arguments& arguments, Ranks* ranks);
void translate(const Arguments& arguments);
void compile(const Arguments& arguments);
void opt(const Arguments& arguments);
void inspect(const Arguments& arguments);
void bench(const Arguments& arguments);
void compare(const Arguments& arguments);
void ops(const Arguments& arguments);
void devices(const Arguments& arguments);

}  // namespace pirogue::cli
