#pragma once

#include <map>
#include <optional>
#include <string>

#include "pir/op_limit.h"
#include "pir/precision.h"
#include "pir/program.h"
#include "support/files.h"
#include "support/metadata.h"

namespace pirogue {

struct DeclaredPort {
  std::string name;
  /// As the file states it.
  Type type;
};

/// What a model's files hold. It is complete even where Pirogue cannot translate them.
struct ModelSummary {
  std::string format;
  std::vector<DeclaredPort> inputs, outputs;
  std::map<std::string, int64_t> op_counts;
  size_t weight_bytes = 0;
  Strings unsupported_ops;
  int64_t op_total = 0;
  /// See `LoadOptions::needs_weights`.
  bool lacks_weights = false;
  Metadata metadata;
  /// Of ONNX's inputs and outputs, by name. The symbols in their types are spelt as identifiers, and these are not.
  std::map<std::string, std::vector<StatedSize>> stated_shapes;

  void count_op(const std::string& name) {
    check_op_count(++op_total);
    ++op_counts[name];
  }
};

struct SourceModel {
  ModelSummary summary;
  /// Absent if any op is unsupported. It may be absent, and cannot run, if the weights are missing.
  std::optional<Program> program;
  /// Where Paddle's weights were read from.
  std::optional<Path> weights_path;
  /// Set if some inputs have defaults: the variant that takes them as inputs. In `program` they are constants.
  std::optional<Program> with_defaults;
  /// The precision that the model was saved with.
  Precision precision;
};

struct LoadOptions {
  /// The weights, if they are not beside the program under a usual name.
  std::optional<Path> weights;
  /// The contents of the weights file, for a program loaded from memory.
  std::optional<std::string_view> weight_bytes;
  /// Variables to take as the outputs, in place of the model's own.
  Strings fetch;
  /// Static sizes for some inputs, with -1 for those that stay dynamic.
  std::map<std::string, Shape> shapes;
  /// Values from a startup program. They replace the weights beside the program, and `weights` overrides them.
  std::optional<NamedTensors> initial;
  /// The seed for random ops that have none, unless saved state sets the counter.
  std::optional<int64_t> seed;
  /// Adds the gradients for these variables, or with no names for the float inputs.
  std::optional<Strings> gradients;
  /// If false, a program with no weights beside it still gives its summary.
  bool needs_weights = true;
};

/// The initial `cf::kRandomState` for a seed. Seeds are 2^32 draws apart.
inline Tensor first_random_state(int64_t seed) {
  return Tensor::of_ints(DType::I64, {}, {static_cast<int64_t>(static_cast<uint64_t>(seed) << 32)});
}

}  // namespace pirogue
