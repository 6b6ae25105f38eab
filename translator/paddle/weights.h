#pragma once

#include <map>
#include <optional>
#include <set>

#include "pir/printer.h"
#include "pir/type.h"
#include "support/files.h"
#include "translator/model.h"

/// The files in which every Paddle saves tensors for inference.
namespace pirogue {

/// The variables that a program says are saved, with their types. Their order here is that of a combined file.
using SavedVariables = std::map<std::string, Type>;

struct SavedWeights {
  Weights weights;
  /// Absent if no file was read.
  std::optional<Path> path;
  /// Set, in place of an error, if the options need none.
  bool are_missing = false;
};

/// Those that `options` give, or else what lies beside the program: a combined file, or a folder with a file for each
/// variable. Each is checked against its declared type. A file that holds arrays by name may lack some.
SavedWeights read_weights(const SavedVariables& variables, const Path& program, const LoadOptions& options);
/// Fails, with advice, if it is missing.
const Weight& weight_named(const Weights& weights, const std::string& name);
size_t declared_bytes(const SavedVariables& variables);

/// Writes a program, and its weights beside it as `.pdiparams`. Fails, having written nothing, if that would change
/// `weights_in_use`.
void write_with_weights(const Path& path, std::string_view program, const Weights& weights,
                        const std::optional<Path>& weights_in_use);
/// The same for a training program, as `paddle.static.save` does: the weights named in `optimizer_state` go in a
/// `.pdopt`, and the others in a `.pdparams`.
void write_with_state(const Path& path, std::string_view program, const Weights& weights,
                      const std::set<std::string>& optimizer_state, const std::optional<Path>& weights_in_use);

}  // namespace pirogue
