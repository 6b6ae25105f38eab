#include "tools/compare/layer_errors.h"

#include <algorithm>

#include "dialects/tensor/transforms/quantize_layers.h"
#include "executor/executable.h"
#include "pir/clone.h"
#include "support/threads.h"
#include "tools/compare/difference.h"

namespace pirogue {

std::vector<LayerError> rank_layers(Program program, const KernelRegistry& registry, const CompileOptions& options,
                                    const NamedTensors& inputs, const Limits& limits) {
  const ThreadLimit limit(options.threads > 0 ? options.threads : default_threads());
  Strings passes = passes_to(program.context(), Stage::Tensor, options);
  passes.erase(std::ranges::find(passes, "quantize-layers"), passes.end());
  PassManager(program.context(), passes).run(program);

  CompileOptions in_float = options;
  in_float.precision = {};
  // While it lives, the other executables share its packed weights.
  const Executable baseline(clone(program), registry, in_float);
  const std::vector<Tensor> expected = baseline.run(inputs, {}, limits);

  const Strings layers = tensor::layers_to_quantize(program, options.precision);
  std::vector<LayerError> ranking;
  for (const std::string& layer : layers) {
    Precision alone = options.precision;
    std::ranges::remove_copy(layers, std::back_inserter(alone.keep_float), layer);
    Program copy = clone(program);
    tensor::quantize_layers(copy, alone);
    const std::vector<Tensor> found = Executable(std::move(copy), registry, in_float).run(inputs, {}, limits);
    double error = 0;
    for (size_t i = 0; i < found.size(); ++i) error = std::max(error, relative_error(found[i], expected[i]));
    ranking.push_back({layer, error});
  }
  std::ranges::stable_sort(ranking, std::greater(), &LayerError::error);
  return ranking;
}

}  // namespace pirogue
