#include "translator/json/reader.h"

#include <algorithm>

#include "dialects/cf/ops.h"
#include "dialects/cf/state.h"
#include "dialects/cf/transforms/expose.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "pir/cleanup.h"
#include "pir/verifier.h"
#include "support/text.h"
#include "translator/json/translator.h"
#include "translator/paddle/input_types.h"
#include "translator/paddle/training.h"
#include "translator/paddle/weights.h"

namespace pirogue::json {
namespace {

using Kind = Attribute::Kind;

constexpr int kNewestVersion = 4;

/// The result of a first pass over the program, before translation.
struct Survey {
  ModelSummary summary;
  /// The persistent variables that the program reads, and those that it sets, as a startup program does.
  SavedVariables saved, stored;
  /// Whether it has `_grad` ops or optimiser state, or is a startup program.
  bool is_training = false;
  /// The op and the index of each result.
  std::unordered_map<Id, std::pair<const Json*, size_t>> results;
  std::vector<const Json*> inputs;
  /// By their attribute `col`.
  std::multimap<int64_t, const Json*> outputs;
};

/// Copying and comparing deeper JSON would overflow the stack. A region takes six levels.
void limit_depth(const Json& value, int depth = 0) {
  if (depth > 8 * kMaxNesting) fail("blocks nest deeper than the limit of {}", kMaxNesting);
  if (!value.is_structured()) return;
  for (const Json& part : value) limit_depth(part, depth + 1);
}

Json parse(std::string_view bytes) {
  // Check the depth afterwards: with a parser callback, the library is quadratic in the length of a list of objects.
  Json file = Json::parse(bytes);
  limit_depth(file);
  return file;
}

int64_t version_of(const Json& file) {
  if (!file.contains("base_code") || file.at("base_code").value("magic", "") != "pir") {
    fail("this is JSON, but not a Paddle program");
  }
  const int64_t version = integer_of(file.at("base_code").at("version"));
  if (version < 0 || version > kNewestVersion) {
    fail("the file has version {}, and the newest that can be read is {}", version, kNewestVersion);
  }
  return version;
}

std::string port_name(const Json& op) { return attr_of(op, "name", Kind::String).as_string(); }
Type result_type(const Json& op) { return type_of(op.at("O").at(0).at("TT")); }

bool is_persistable(const Json& op, size_t result) {
  if (!op.contains("OA")) return false;
  return std::ranges::any_of(op.at("OA"), [&](const Json& attr) {
    return attr.at("N") == "persistable" && attr.at("AT").at("D").at(result).at("D") == true;
  });
}

void add_variable(SavedVariables& variables, const std::string& name, const Json& result) {
  const Type type = type_of(result.at("TT"));
  if (!type.is_tensor()) fail("the variable {} is not a dense tensor", quote(name));
  variables.emplace(name, type);
}

void survey_variables(const Json& op, const std::string& name, Survey& survey) {
  if (name == "parameter") {
    if (!op.contains("OA") || op.at("OA").at(0) == 1) {
      add_variable(survey.saved, op.at("A").at(3).get<std::string>(), op.at("O"));
    }
    return;
  }
  for (size_t i = 0; i < op.at("O").size(); ++i) survey.results[id_of(op.at("O").at(i))] = {&op, i};
  if (name == "data" && is_persistable(op, 0)) {
    add_variable(survey.saved, port_name(op), op.at("O").at(0));
    survey.is_training = true;
  }
  const bool sets_parameter = name == "builtin.set_parameter";
  if (!sets_parameter && name != "builtin.shadow_output") return;
  const auto source = survey.results.find(id_of(op.at("I").at(0)));
  if (source == survey.results.end()) return;
  const auto [producer, index] = source->second;
  if (!sets_parameter && !is_persistable(*producer, index)) return;
  add_variable(survey.stored, attr_of(op, sets_parameter ? "parameter_name" : "output_name", Kind::String).as_string(),
               producer->at("O").at(index));
}

void survey_block(const Json& block, Survey& survey, bool is_top) {
  for (const Json& op : block.at("ops")) {
    const std::string name = name_of(op);
    survey.summary.count_op(name);
    survey.is_training |= name.ends_with(kGradientOpSuffix);
    survey_variables(op, name, survey);
    if (is_top && (name == "feed" || (name == "data" && !is_persistable(op, 0)))) survey.inputs.push_back(&op);
    if (is_top && name == "fetch") survey.outputs.emplace(attr_of(op, "col", Kind::Int).as_int(), &op);
    if (!op.contains("regions")) continue;
    for (const Json& region : op.at("regions")) {
      for (const Json& inner : region.at("blocks")) survey_block(inner, survey, false);
    }
  }
}

Survey survey_of(const Json& body, const Vocabulary& vocabulary) {
  Survey survey;
  survey_block(body, survey, true);
  survey.is_training |= survey.outputs.empty() && !survey.stored.empty();
  ModelSummary& summary = survey.summary;
  summary.weight_bytes = declared_bytes(survey.saved);
  for (const Json* op : survey.inputs) summary.inputs.push_back({port_name(*op), result_type(*op)});
  for (const auto& [column, op] : survey.outputs) summary.outputs.push_back({port_name(*op), result_type(*op)});
  for (const auto& [name, count] : summary.op_counts) {
    if (!Translator::supports(vocabulary, name)) summary.unsupported_ops.push_back(name);
  }
  return survey;
}

void add_inputs(Program& program, Translator& translator, const Survey& survey) {
  for (const Json* op : survey.inputs) {
    const Type type = result_type(*op);
    if (!type.is_tensor()) fail("the input {} is not a dense tensor", quote(port_name(*op)));
    Shape declared;
    for (const Dim& dim : type.dims()) declared.push_back(dim.is_constant() ? dim.value() : -1);
    translator.define(op->at("O").at(0), program.add_input(port_name(*op), Type::unranked(type.dtype()), declared));
  }
}

/// Starts each variable as a constant, or unset if it has no value.
std::vector<PersistentVariable> add_persistent(Translator& t, const SavedVariables& declared, const Weights& weights) {
  std::vector<PersistentVariable> variables;
  for (const auto& [name, type] : declared) {
    const auto saved = weights.find(name);
    Value* first =
        saved == weights.end() ? t.builder()(cf::kUnsetOp, {}) : tensor::constant(t.builder(), saved->second);
    first->set_name(name);
    t.define_persistent(name, first);
    variables.push_back({.name = name, .declared = type, .first = first});
  }
  return variables;
}

void add_state(Translator& t, std::vector<PersistentVariable> variables, const Weights& weights, bool is_training) {
  for (PersistentVariable& variable : variables) {
    variable.last = t.held_in(t.persistent_variable(variable.name));
    if (!variable.first->constant()) {
      if (!variable.first->uses().empty()) weight_named(weights, variable.name);
      if (variable.last == variable.first) variable.last = nullptr;
      std::exchange(variable.first, nullptr)->producer()->erase();
    }
    keep_as_state(t.builder().block(), variable, weights, is_training && variable.name != cf::kRandomState);
  }
}

/// Translates the main block. Returns what its assertions pass on, or null if it has none.
Value* translate_main(Translator& t, const Json& body) {
  Value* passed = tensor::scalar(t.builder(), DType::Bool, 1);
  t.define_unnamed(Translator::kAssertions, passed);
  t.translate(body);
  return t.held_in(Translator::kAssertions) == passed ? nullptr : t.held_in(Translator::kAssertions);
}

void add_outputs(Program& program, Translator& translator, const Survey& survey, Value* assertions) {
  Values outputs;
  Strings names;
  for (const auto& [column, op] : survey.outputs) {
    outputs.push_back(translator.read(op->at("O").at(0)));
    // A check lasts only while an output depends on it.
    if (assertions && result_type(*op).is_tensor()) {
      const Values operands = {outputs.back(), std::exchange(assertions, nullptr)};
      outputs.back() = translator.add(tensor::kCheckOp, operands, {{kMessageAttr, "an assertion fails"}}).result();
    }
    names.push_back(port_name(*op));
    outputs.back()->set_name(names.back());
  }
  translator.offsets().add_outputs(program, outputs, names);
}

SourceModel read_model(Context& context, const Path& path, const Json& file, const LoadOptions& options) {
  const int64_t version = version_of(file);
  const Json& body = file.at("program").at("regions").at(0).at("blocks").at(0);
  const Vocabulary vocabulary = vocabulary_of(context);
  const Survey survey = survey_of(body, vocabulary);
  SourceModel model{survey.summary};
  model.summary.format = fmt::format("Paddle 3 JSON, version {}", version);
  if (!model.summary.unsupported_ops.empty()) return model;
  if (survey.outputs.empty() && options.fetch.empty() && !survey.is_training) {
    fail("the program fetches nothing; name an output with --fetch");
  }

  SavedVariables declared = survey.saved;
  declared.emplace(cf::kRandomState, Type::of_shape(DType::I64, {}));
  const auto [weights, weights_path, are_missing] = read_weights(declared, path, options);
  model.summary.lacks_weights = are_missing;
  if (are_missing) return model;
  model.weights_path = weights_path;
  declared.insert(survey.stored.begin(), survey.stored.end());

  Program& program = model.program.emplace(context);
  Translator translator(vocabulary, program.body(), survey.is_training);
  add_inputs(program, translator, survey);
  std::vector<PersistentVariable> variables = add_persistent(translator, declared, weights);
  add_outputs(program, translator, survey, translate_main(translator, body));
  add_state(translator, std::move(variables), weights, survey.is_training);
  for (const std::string& name : options.fetch) cf::expose(program.body(), name);
  if (!options.fetch.empty()) program.fetch(options.fetch);
  // Without outputs, any value may still be fetched.
  if (!program.outputs().empty()) eliminate_dead_code(program.body());
  settle_input_types(program, survey.is_training);
  verify(program);
  return model;
}

}  // namespace

bool looks_like_program(std::string_view bytes) {
  const size_t first = bytes.find_first_not_of(" \t\r\n", bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  // A legacy program starts with 0x0A and its first block's length, which may be '{'. The tag 0x08 follows.
  return first != std::string_view::npos && bytes[first] == '{' &&
         bytes.substr(0, 8).find('\x08') == std::string_view::npos;
}

SourceModel read(Context& context, const Path& path, std::string_view bytes, const LoadOptions& options) {
  try {
    return read_model(context, path, parse(bytes), options);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("the file is cut short or damaged: {}", message.substr(message.find(' ') + 1));
  }
}

}  // namespace pirogue::json
