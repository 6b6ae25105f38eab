#pragma once

#include <map>
#include <optional>
#include <string>

#include "pir/op_limit.h"
#include "pir/program.h"
#include "support/files.h"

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

  void count_op(const std::string& name) {
    check_op_count(++op_total);
    ++op_counts[name];
  }
};

struct SourceModel {
  ModelSummary summary;
  /// Absent if any op is unsupported.
  std::optional<Program> program;
  /// Where Paddle's weights were read from.
  std::optional<Path> weights_path;
  /// If some inputs have defaults: the program in which they are inputs. In `program` they are constants.
  std::optional<Program> with_defaults;
  /// That of the model which was saved as this file.
  DType precision = DType::F32;

  /// f32 stands for no wish.
  DType precision_under(DType asked) const { return asked == DType::F32 ? precision : asked; }
};

struct LoadOptions {
  /// The weights, if they are not beside the program under a usual name.
  std::optional<Path> weights;
  /// For a program in memory: what its file of weights would hold.
  std::optional<std::string_view> weight_bytes;
  /// Variables to take as the outputs, in place of the model's own.
  Strings fetch;
  /// Sizes to fix for some inputs, with -1 for those that stay open.
  std::map<std::string, Shape> shapes;
  /// What a startup program gave. It takes the place of the weights beside the program; `weights` go over it.
  std::optional<NamedTensors> initial;
  /// Where the random ops begin that have no seed of their own, unless saved state says.
  std::optional<int64_t> seed;
  /// Adds the gradients for these variables, or with no names for the float inputs.
  std::optional<Strings> gradients;
};

/// The value of `cf::kRandomState` for a seed. Each has as many draws to itself as a run could make.
inline Tensor first_random_state(int64_t seed) {
  return Tensor::of_ints(DType::I64, {}, {static_cast<int64_t>(static_cast<uint64_t>(seed) << 32)});
}

}  // namespace pirogue
