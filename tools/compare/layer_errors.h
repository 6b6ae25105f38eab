#pragma once

#include "executor/passes/pipeline.h"
#include "support/limits.h"

namespace pirogue {

struct LayerError {
  std::string layer;
  /// The largest `relative_error` of an output.
  double error;
};

/// Runs `program` once for each layer that `options` quantise, with only that one quantised, and holds the outputs to
/// those with none. The worst layer comes first.
std::vector<LayerError> rank_layers(Program program, const KernelRegistry& registry, const CompileOptions& options,
                                    const NamedTensors& inputs, const Limits& limits);

}  // namespace pirogue
