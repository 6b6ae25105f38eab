#include "translator/pir_file/pir_file.h"

#include "dialects/cf/defaults.h"
#include "dialects/cf/ops.h"
#include "dialects/cf/state.h"
#include "dialects/cf/transforms/expose.h"
#include "pir/inference.h"
#include "pir/parser.h"
#include "pir/verifier.h"
#include "pir/walk.h"
#include "support/text.h"
#include "translator/arrays/named_values.h"
#include "translator/pir_file/safetensors.h"
#include "translator/wrong_files.h"

namespace pirogue::pir_file {
namespace {

Path weights_beside(Path program) { return program.replace_extension(".safetensors"); }

WeightsFile read_weights(const Path& path) {
  const FileBytes content(path);
  return with_location(path.string(), [&] { return read_safetensors(content); });
}

Program parse_with(Context& context, std::string_view text, const Weights& weights, const std::string& place) {
  return parse(context, text, [&](const std::string& key, const Type& type) {
    const auto found = weights.find(key);
    if (found == weights.end()) fail("the weight {} is missing from {}", quote(key), place);
    if (Type::of(found->second) != type) {
      fail("the weight {} must be {}, but is {} in {}", quote(key), type, Type::of(found->second), place);
    }
    return found->second;
  });
}

Program parse_with_weights(Context& context, const Path& path, std::string_view text, const LoadOptions& options) {
  if (const auto bytes = options.weight_bytes) {
    const auto given = [&] {
      return bytes->empty() ? Weights() : read_safetensors(FileBytes::borrowing(*bytes)).weights;
    };
    return parse_with(context, text, with_location("weights", given), "those given");
  }
  const std::string id = weights_id_of(text);
  if (id.empty() && !options.weights) return parse(context, text);
  const Path weights_path = options.weights.value_or(weights_beside(path));
  if (!is_file(weights_path)) fail("the weights are missing: there is no {}", weights_path.string());
  const WeightsFile file = read_weights(weights_path);
  if (!options.weights && file.id != id) {
    fail("{} holds the weights of another program; to use them all the same, name them with --params",
         weights_path.string());
  }
  return parse_with(context, text, file.weights, weights_path.string());
}

void restore(Program& program, const NamedTensors& saved, bool must_be_whole) {
  const auto variables = cf::state_variables(program);
  if (variables.empty()) fail("this holds saved state, and the program has none");
  for (const auto& [name, variable] : variables) {
    if (must_be_whole && !saved.contains(name) && name != cf::kRandomState) {
      fail("the variable {} is missing", quote(name));
    }
  }
  cf::set_initial_state(program, saved);
}

ModelSummary summarize(const Program& program, std::string_view text) {
  ModelSummary summary{.format = "pir", .metadata = metadata_of(text)};
  for (const Value* input : program.inputs()) {
    if (!cf::has_default(input)) summary.inputs.push_back({input->name(), input->type()});
  }
  for (size_t i = 0; i < program.outputs().size(); ++i) {
    summary.outputs.push_back({program.output_names()[i], program.outputs()[i]->type()});
  }
  walk(program.body(), [&](const Operation& op) {
    summary.count_op(op.name());
    if (op.has(Trait::Constant) || op.is(cf::kStateOp) || op.is(cf::kDefaultOp)) {
      summary.weight_bytes += op.attr(kValueAttr).byte_size();
    }
  });
  return summary;
}

std::string fingerprint(const Weights& weights) {
  size_t hash = 0;
  for (const auto& [key, tensor] : weights) {
    if (!tensor.has_data()) fail("the weight {} is missing", quote(key));
    const Tensor elements = tensor.load();
    for (const std::string_view part : {std::string_view(key), elements.bytes()}) {
      hash = hash * 31 + std::hash<std::string_view>()(part);
    }
  }
  return fmt::format("{:016x}", hash);
}

WeightsFile weights_of(const Program& program) {
  WeightsFile file{print(program).weights};
  if (!file.weights.empty()) file.id = fingerprint(file.weights);
  return file;
}

std::string text_of(const Program& program, const WeightsFile& weights, const Precision& precision,
                    const Metadata& metadata) {
  std::string header, text = print(program, weights.id).text;
  if (precision.dtype != DType::F32) header += fmt::format("precision {}\n", precision.dtype);
  if (precision.weight_bits != 0) header += fmt::format("weight_bits {}\n", precision.weight_bits);
  for (const std::string& layer : precision.keep_float) header += fmt::format("keep_float {}\n", quote(layer));
  for (const auto& [name, member] : kMetadataTexts) {
    if (!(metadata.*member).empty()) header += fmt::format("metadata {} {}\n", name, quote(metadata.*member));
  }
  if (metadata.version) header += fmt::format("metadata version {}\n", *metadata.version);
  for (const auto& [key, value] : metadata.properties) {
    header += fmt::format("metadata {} {}\n", quote(key), quote(value));
  }
  return text.insert(text.find('\n') + 1, header);
}

// model.safetensors is a common name.
void refuse_to_replace_foreign(const Path& weights) {
  if (is_file(weights) && read_weights(weights).id.empty()) {
    fail("{} was not written by Pirogue, and would be lost; choose another name", weights.string());
  }
}

}  // namespace

SourceModel read(Context& context, const Path& path, std::string_view text, const LoadOptions& options) {
  if (!options.needs_weights && !options.weights && !weights_id_of(text).empty() && is_missing(weights_beside(path))) {
    SourceModel model = {.program = parse(context, text)};
    model.summary = summarize(*model.program, text);
    model.summary.lacks_weights = true;
    return model;
  }
  const auto saved_state = options.weights ? arrays::read_named_values(*options.weights) : std::nullopt;
  Program program = parse_with_weights(context, path, text, saved_state ? LoadOptions() : options);
  if (options.seed) {
    cf::set_initial_state(program, {{std::string(cf::kRandomState), first_random_state(*options.seed)}});
  }
  if (options.initial) cf::set_initial_state(program, *options.initial);
  if (saved_state) with_location(options.weights->string(), [&] { restore(program, *saved_state, !options.initial); });
  if (!options.fetch.empty()) {
    for (const std::string& name : options.fetch) cf::expose(program.body(), name);
    program.fetch(options.fetch);
    infer_types(program.body());
    verify(program);
  }
  return {.summary = summarize(program, text), .program = std::move(program), .precision = precision_of(text)};
}

void write(const Program& program, const Path& path, const Precision& precision, const Metadata& metadata) {
  const WeightsFile weights = weights_of(program);
  AtomicFile text_file(path);
  text_file.write(text_of(program, weights, precision, metadata));
  text_file.flush();
  if (!weights.weights.empty()) {
    refuse_to_replace_foreign(weights_beside(path));
    AtomicFile weights_file(weights_beside(path));
    write_safetensors(weights, [&](std::string_view piece) { weights_file.write(piece); });
    weights_file.commit();
  }
  text_file.commit();
}

std::pair<std::string, std::string> bytes_of(const Program& program, const Precision& precision,
                                             const Metadata& metadata) {
  const WeightsFile weights = weights_of(program);
  std::string bytes;
  write_safetensors(weights, [&](std::string_view piece) { bytes += piece; });
  return {text_of(program, weights, precision, metadata), std::move(bytes)};
}

}  // namespace pirogue::pir_file
