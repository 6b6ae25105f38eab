#include "dialects/cf/defaults.h"
#include "support/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "translator/load.h"

namespace pirogue::cli {
namespace {

/// An open size is -1, or its expression in a .pir program.
Json json_of(const std::vector<DeclaredPort>& ports) {
  Json all = Json::array();
  for (const auto& [name, type] : ports) {
    Json shape = type.has_rank() ? Json::array() : Json();
    for (const Dim& dim : type.has_rank() ? type.dims() : Dims{}) {
      shape.push_back(dim.is_constant() ? Json(dim.value()) : dim.is_unknown() ? Json(-1) : Json(dim.str()));
    }
    all.push_back(
        {{"name", name}, {"dtype", type.is_tensor() ? Json(name_of(type.dtype())) : Json()}, {"shape", shape}});
  }
  return all;
}

std::vector<DeclaredPort> optional_inputs(const SourceModel& model) {
  std::vector<DeclaredPort> ports;
  for (const Value* input : model.with_defaults ? model.with_defaults->inputs() : Values()) {
    if (cf::has_default(input)) ports.push_back({input->name(), input->type()});
  }
  return ports;
}

void print_for_people(const ModelSummary& summary, const std::vector<DeclaredPort>& optional) {
  fmt::print("format: {}\n", summary.format);
  for (const auto& [name, type] : summary.inputs) fmt::print("input: {}: {}\n", name, type);
  for (const auto& [name, type] : optional) fmt::print("optional input: {}: {}\n", name, type);
  for (const auto& [name, type] : summary.outputs) fmt::print("output: {}: {}\n", name, type);
  fmt::print("weights: {} bytes\nops:\n", summary.weight_bytes);
  for (const auto& [name, count] : summary.op_counts) fmt::print("{:>7} {}\n", count, name);
  fmt::print("unsupported ops: {}\n", summary.unsupported_ops.empty() ? "none" : join(summary.unsupported_ops));
}

}  // namespace

void inspect(const Arguments& arguments) {
  Engine engine({.backends = Strings{}, .plugins = arguments.plugins});
  const SourceModel model = open_model(engine.context(), arguments.model, load_options(arguments));
  const ModelSummary& summary = model.summary;
  if (!arguments.json) return print_for_people(summary, optional_inputs(model));
  fmt::print("{}\n", text_of({{"format", summary.format},
                              {"inputs", json_of(summary.inputs)},
                              {"optional_inputs", json_of(optional_inputs(model))},
                              {"outputs", json_of(summary.outputs)},
                              {"op_counts", summary.op_counts},
                              {"weight_bytes", summary.weight_bytes},
                              {"unsupported_ops", summary.unsupported_ops}}));
}

}  // namespace pirogue::cli
