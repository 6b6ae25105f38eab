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

Json json_of(const Metadata& metadata) {
  Json all;
  for (const auto& [name, member] : kMetadataTexts) all[std::string(name)] = metadata.*member;
  all["version"] = metadata.version ? Json(*metadata.version) : Json();
  all["properties"] = metadata.properties;
  return all;
}

/// Quoted, so that it stays on one line, and cut between UTF-8 characters.
std::string abridged(std::string_view text) {
  constexpr size_t kMaxBytes = 60;
  if (text.size() <= kMaxBytes) return quote(text);
  size_t end = kMaxBytes;
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;
  return fmt::format("{}... ({} bytes)", quote(text.substr(0, end)), text.size());
}

void print_abridged(const Metadata& metadata) {
  for (const auto& [name, member] : kMetadataTexts) {
    if (!(metadata.*member).empty()) fmt::print("{}: {}\n", name, abridged(metadata.*member));
  }
  if (metadata.version) fmt::print("version: {}\n", *metadata.version);
  for (const auto& [key, value] : metadata.properties) fmt::print("metadata: {}: {}\n", quote(key), abridged(value));
}

const std::string& property(const Metadata& metadata, const std::string& key) {
  if (metadata.properties.contains(key)) return metadata.properties.at(key);
  const std::string keys = join(metadata.properties, [](const auto& each) { return quote(each.first); });
  fail("the metadata has no key {}; it has {}", quote(key), keys.empty() ? "none" : keys);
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
  print_abridged(summary.metadata);
  fmt::print("weights: {} bytes{}\nops:\n", summary.weight_bytes, summary.lacks_weights ? ", which are missing" : "");
  for (const auto& [name, count] : summary.op_counts) fmt::print("{:>7} {}\n", count, name);
  fmt::print("unsupported ops: {}\n", summary.unsupported_ops.empty() ? "none" : join(summary.unsupported_ops));
}

}  // namespace

void inspect(const Arguments& arguments) {
  Engine engine({.backends = Strings{}, .plugins = arguments.plugins});
  LoadOptions options = load_options(arguments);
  options.needs_weights = false;
  const SourceModel model = open_model(engine.context(), arguments.model, options);
  const ModelSummary& summary = model.summary;
  if (const auto& key = arguments.metadata_key) {
    return with_location(arguments.model, [&] { fmt::print("{}", property(summary.metadata, *key)); });
  }
  if (!arguments.json) return print_for_people(summary, optional_inputs(model));
  fmt::print("{}\n", text_of({{"format", summary.format},
                              {"inputs", json_of(summary.inputs)},
                              {"optional_inputs", json_of(optional_inputs(model))},
                              {"outputs", json_of(summary.outputs)},
                              {"metadata", json_of(summary.metadata)},
                              {"op_counts", summary.op_counts},
                              {"weight_bytes", summary.weight_bytes},
                              {"weights_missing", summary.lacks_weights},
                              {"unsupported_ops", summary.unsupported_ops}}));
}

}  // namespace pirogue::cli
