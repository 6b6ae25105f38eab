#include "translator/legacy/reader.h"

#include <algorithm>
#include <climits>
#include <set>

#include "dialects/autodiff/ops.h"
#include "dialects/cf/transforms/expose.h"
#include "dialects/cf/transforms/merge_branches.h"
#include "pir/cleanup.h"
#include "pir/verifier.h"
#include "pir/walk.h"
#include "support/text.h"
#include "translator/legacy/training.h"
#include "translator/paddle/input_types.h"
#include "translator/paddle/weights.h"

namespace pirogue::legacy {
namespace {

using Ports = Variables;

/// The names in the `feed` or `fetch` ops, in the order of their attribute `col`.
Strings port_names(const ProgramDesc& program, std::string_view op_type) {
  std::multimap<int64_t, std::string> by_column;
  for (const OpDesc& op : program.blocks(0).ops()) {
    if (op.type() != op_type) continue;
    by_column.emplace(attr_or(op, "col", 0).as_int(), op_type == "feed" ? output_in(op, "Out") : input_in(op, "X"));
  }
  Strings names;
  for (const auto& [column, name] : by_column) names.push_back(name);
  return names;
}

Ports ports_named(const ProgramDesc& program, const Strings& names) {
  const auto& vars = program.blocks(0).vars();
  Ports ports;
  for (const std::string& name : names) {
    const auto var = std::find_if(vars.begin(), vars.end(), [&](const VarDesc& each) { return each.name() == name; });
    if (var == vars.end()) fail("the program has no variable {} outside its sub-blocks", quote(name));
    ports.push_back(&*var);
  }
  return ports;
}

Ports inputs_of(const ProgramDesc& program) {
  if (!is_training_program(program)) return ports_named(program, port_names(program, "feed"));
  Ports ports;
  for (const VarDesc& var : program.blocks(0).vars()) {
    if (var.need_check_feed()) ports.push_back(&var);
  }
  return ports;
}

SavedVariables saved_variables(const ProgramDesc& program) {
  SavedVariables saved;
  for (const BlockDesc& block : program.blocks()) {
    for (const VarDesc& var : block.vars()) {
      if (is_saved(var)) saved.emplace(var.name(), is_dense(var) ? declared_type(var) : Type());
    }
  }
  return saved;
}

std::string format_of(const ProgramDesc& program) {
  const int64_t version = program.version().number();
  if (version <= 0) return "Paddle legacy program";
  return fmt::format("Paddle legacy program, version {}.{}.{}", version / 1000000, version / 1000 % 1000,
                     version % 1000);
}

ModelSummary summarize(const Context& context, const ProgramDesc& program, const Ports& inputs, const Ports& outputs) {
  ModelSummary summary{.format = format_of(program), .weight_bytes = declared_bytes(saved_variables(program))};
  // Skip blocks that are never run, such as the gradient of a pylayer.
  std::set<int64_t> seen = {0};
  for (Ints pending = {0}; !pending.empty();) {
    const BlockDesc& block = program.blocks(static_cast<int>(pending.back()));
    pending.pop_back();
    for (const OpDesc& op : block.ops()) {
      summary.count_op(op.type());
      const int64_t inner = op.type().ends_with("_grad") ? -1 : sub_block_of(op);
      if (inner > 0 && inner < program.blocks_size() && seen.insert(inner).second) pending.push_back(inner);
    }
  }
  for (const auto& [type, count] : summary.op_counts) {
    if (!Translator::supports(context, type)) summary.unsupported_ops.push_back(type);
  }
  const auto port = [](const VarDesc* var) {
    return DeclaredPort{var->name(), is_dense(*var) ? declared_type(*var) : Type()};
  };
  for (const VarDesc* var : inputs) summary.inputs.push_back(port(var));
  for (const VarDesc* var : outputs) summary.outputs.push_back(port(var));
  return summary;
}

void add_inputs(Program& program, Translator& translator, const Ports& inputs) {
  for (const VarDesc* var : inputs) {
    if (!is_dense(*var)) fail("the input {} is not a dense tensor", quote(var->name()));
    translator.write(*var, program.add_input(var->name(), Type::unranked(declared_dtype(*var)), declared_shape(*var)));
  }
  for (const VarDesc* var : inputs) {
    if (var->type().dense().lod_level() <= 0) continue;
    translator.offsets().attach(translator.current(*var), program.add_input(var->name() + std::string(kOffsetsSuffix),
                                                                            Type::unranked(DType::I64), Shape{-1}));
  }
}

void add_outputs(Program& program, Translator& translator, const Strings& names) {
  Values results;
  for (const std::string& name : names) {
    results.push_back(translator.scope().find_variable(name) ? translator.read(name)
                                                             : cf::expose(program.body(), name));
    if (!results.back()) fail("the program has no variable {}", quote(name));
  }
  translator.offsets().add_outputs(program, results, names);
}

bool asks_for_gradients(const Program& program) {
  return std::ranges::any_of(all_ops(program.body()),
                             [](const Operation* op) { return op->is(autodiff::kGradientOp); });
}

Program translate(Context& context, const ProgramDesc& desc, const Weights& weights, const Ports& inputs,
                  const Strings& outputs) {
  Program program(context);
  Translator translator(desc, weights, program.body());
  add_inputs(program, translator, inputs);
  translator.translate_ops();
  add_outputs(program, translator, outputs);
  const bool is_training = is_training_program(desc);
  add_state(translator, is_training);

  // Gradient requests refer to individual branches, so do not merge those. Without outputs, any value may be fetched.
  if (!asks_for_gradients(program)) cf::merge_branches(program.body());
  if (!outputs.empty()) eliminate_dead_code(program.body());
  settle_input_types(program, is_training);
  verify(program);
  return program;
}

}  // namespace

SourceModel read(Context& context, const Path& path, std::string_view bytes, const LoadOptions& options) {
  ProgramDesc desc;
  if (bytes.size() > INT_MAX || !desc.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    fail("the file is cut short or damaged, or is not a Paddle program");
  }
  add_random_state(context, desc);
  const Ports inputs = inputs_of(desc);
  const Strings fetched = port_names(desc, "fetch"), outputs = options.fetch.empty() ? fetched : options.fetch;
  SourceModel model{summarize(context, desc, inputs, ports_named(desc, fetched))};
  if (!model.summary.unsupported_ops.empty()) return model;
  if (outputs.empty() && !is_training_program(desc)) fail("the program fetches nothing; name an output with --fetch");
  const SavedVariables saved = saved_variables(desc);
  if (const auto odd = std::ranges::find(saved, Type(), &SavedVariables::value_type::second); odd != saved.end()) {
    fail("the variable {} is not a dense tensor", quote(odd->first));
  }
  const auto [weights, weights_path, are_missing] = read_weights(saved, path, options);
  model.summary.lacks_weights = are_missing;
  if (are_missing) return model;
  model.weights_path = weights_path;
  model.program = translate(context, desc, weights, inputs, outputs);
  return model;
}

}  // namespace pirogue::legacy
