#include "tools/api/jit_model.h"

#include <algorithm>

#include "dialects/autodiff/programs.h"
#include "dialects/cf/defaults.h"
#include "dialects/cf/state.h"
#include "kernels/ranks.h"
#include "pir/clone.h"
#include "pir/pass_manager.h"
#include "pir/printer.h"
#include "pir/walk.h"
#include "support/control_group.h"
#include "support/fork.h"
#include "support/threads.h"
#include "tools/api/named_weights.h"
#include "translator/load.h"
#include "translator/pir_file/pir_file.h"
#include "translator/save.h"

namespace pirogue {
namespace {

/// The process may move to another folder.
Options with_absolute_paths(Options options) {
  const auto resolve = [](Path& path) { path = std::filesystem::current_path() / path; };
  std::ranges::for_each(options.plugins, resolve);
  if (options.weights) resolve(*options.weights);
  if (options.startup) resolve(*options.startup);
  return options;
}

/// For an executable. The ranks of a job share their machine's cores.
CompileOptions run_options(const Options& options) {
  CompileOptions compile = compile_options(options);
  if (options.data_parallel && compile.threads == 0) compile.threads = default_threads(join_ranks().threads());
  return compile;
}

/// What a program goes through before its gradients are expanded.
Strings passes_before_gradients(const Context& context) {
  Strings passes = passes_to(context, Stage::Tensor);
  passes.erase(std::ranges::find(passes, "expand-gradients"), passes.end());
  return passes;
}

Executable executable_of(Program program, const Engine& engine, const CompileOptions& options, bool data_parallel) {
  Executable executable(std::move(program), engine.registry(), options);
  if (!data_parallel) return executable;
  // Every rank starts from the state of rank 0.
  const NamedTensors state = executable.state();
  join_ranks().broadcast(state);
  executable.set_state(state);
  return executable;
}

}  // namespace

std::shared_ptr<JitModel> JitModel::make(const Opener& open, const Path& location, const Options& options,
                                         const Variants::Reader& read_again) {
  const ForkGuard guard;
  const BudgetScope counted(budget_of(options.memory_limit));
  return std::make_shared<JitModel>(open, location, options, read_again);
}

JitModel::JitModel(const Opener& open, const Path& location, const Options& given, Variants::Reader read_again)
    : options(with_absolute_paths(given)), engine(engine_options(given)), read_source(std::move(read_again)) {
  SourceModel model = open(engine.context());
  inherit(options, model.precision);
  metadata = std::move(model.summary.metadata);
  stated_shapes = std::move(model.summary.stated_shapes);
  if (model.weights_path) weights_path = std::filesystem::absolute(*model.weights_path);
  Program usual = take_program(model, location);

  const Program& as_read = model.with_defaults ? *model.with_defaults : usual;
  InputRules rules(as_read);
  for (const Value* input : as_read.inputs()) {
    if (cf::has_default(input)) optional_inputs.push_back(input_port(as_read, input));
  }
  if (!read_source) {
    source = model.with_defaults ? std::move(*model.with_defaults) : clone(usual);
    cf::forget_initial_state(*source);
    read_source = [this](Context& context) { return clone_into(context, *source); };
  }
  model.with_defaults.reset();

  const CompileOptions compile = run_options(options);
  variants.emplace(
      with_location(location.string(),
                    [&] { return executable_of(std::move(usual), engine, compile, options.data_parallel); }),
      std::move(rules), read_source, engine_options(options), compile);
  // Some kernels pack only when they first run, and no answer may depend on what the files hold by then.
  detach_weights(weights_in(program().body()), source ? weights_in(source->body()) : std::vector<Weight>());
  describe_ports();
}

const JitModel& JitModel::of(const Model::Compiled& model) {
  const auto* own = dynamic_cast<const JitModel*>(&model);
  if (!own) fail("a compiled file can only be run; load the model that it was compiled from");
  return *own;
}

void JitModel::with_copy(Stage stage, const std::function<void(Program&)>& use) const {
  const NamedTensors state = variants->state();
  const ForkGuard guard;
  // No context allows IR to be built beside a run on another thread.
  Engine own(stage == Stage::Paddle ? without_backends(options) : engine_options(options));
  Program copy = read_source(own.context());
  cf::set_initial_state(copy, state);
  if (stage != Stage::Paddle) {
    copy = cf::fold_defaults(copy);
    lower(copy, stage);
  }
  use(copy);
}

void JitModel::lower(Program& copy, Stage stage) const {
  const ThreadLimit limit(options.threads > 0 ? options.threads : default_threads());
  const CompileOptions compile = compile_options(options);
  configured(copy.context(), passes_to(copy.context(), stage, compile), compile).run(copy);
}

Model Model::load(const Path& path, const Options& options) {
  const auto open = [&](Context& context) { return open_model(context, path, load_options(options)); };
  if (!options.files_stay) return Model(JitModel::make(open, path, options));
  const auto read_again = [path = std::filesystem::current_path() / path,
                           options = with_absolute_paths(options)](Context& context) {
    SourceModel model = open_model(context, path, load_options(options));
    return take_source(model, path);
  };
  return Model(JitModel::make(open, path, options, read_again));
}

Model Model::load_bytes(std::string_view program, std::string_view weights, const Options& options) {
  const auto read = [&](Context& context) {
    LoadOptions load = load_options(options);
    if (!weights.empty()) load.weight_bytes = weights;
    return open_model_bytes(context, program, load);
  };
  Options detached = options;
  detached.files_stay = false;
  return Model(JitModel::make(read, kInMemory, detached));
}

NamedTensors Model::weights() const {
  NamedTensors weights;
  JitModel::of(compiled()).with_copy(Stage::Paddle, [&](const Program& source) {
    for (const auto& [name, weight] : named_weights(source)) {
      const Tensor elements = weight.load();
      weights.emplace(name, Tensor::copy_of(elements.dtype(), elements.shape(), elements.data()));
    }
  });
  return weights;
}

Model Model::frozen(const NamedTensors& values) const {
  const JitModel& jit = JitModel::of(compiled());
  Options options = jit.options;
  options.files_stay = false;
  std::shared_ptr<JitModel> frozen;
  jit.with_copy(Stage::Paddle, [&](Program& source) {
    const auto variables = cf::state_variables(source);
    const auto weights = named_weights(source);
    NamedTensors given = values;
    std::erase_if(given, [&](const auto& entry) {
      const std::string& name = entry.first;
      return variables.contains(name) || (!weights.contains(name) && name.find('@') != std::string::npos);
    });
    set_weights(source, given);
    cf::set_initial_state(source, values);
    state_to_weights(source);
    const auto read = [&](Context& context) {
      SourceModel model = model_of(clone_into(context, source));
      model.summary.metadata = metadata();
      model.summary.stated_shapes = stated_shapes();
      model.weights_path = jit.weights_path;
      return model;
    };
    frozen = JitModel::make(read, "the frozen model", options);
    for (const auto& [name, weight] : named_weights(source)) {
      if (weight.size() > 1 || values.contains(name) || variables.contains(name)) frozen->kept_weights.insert(name);
    }
  });
  return Model(frozen);
}

std::pair<Model, Model> Model::differentiate(const Strings& wrt) const {
  const JitModel& jit = JitModel::of(compiled());
  // The halves may outlive this model, and its promise about the files.
  Options options = jit.options;
  options.files_stay = false;
  const auto compile = [](const Program& half, const char* location, const Options& own) {
    const auto read = [&](Context& context) { return model_of(clone_into(context, half)); };
    return Model(JitModel::make(read, location, own));
  };
  std::optional<std::pair<Model, Model>> both;
  jit.with_copy(Stage::Paddle, [&](Program& source) {
    PassManager(source.context(), passes_before_gradients(source.context())).run(source);
    const autodiff::Halves halves = autodiff::split_gradients(source, wrt, {"lower-paddle"});
    both = {compile(halves.forward, "the forward half", options),
            compile(halves.backward, "the backward half", unquantized(options))};
  });
  return both.value();
}

std::string Model::ir() const {
  std::string text;
  JitModel::of(compiled()).with_copy(Stage::Tensor, [&](const Program& program) { text = print(program).text; });
  return text;
}

std::string Model::plan() const { return print(compiled().program()).text; }

void Model::save(const Path& path) const {
  const JitModel& jit = JitModel::of(compiled());
  const Options& options = jit.options;
  if (path.extension() == ".pir") {
    return jit.with_copy(Stage::Paddle, [&](const Program& source) {
      pir_file::write(source, path, precision_of(options), metadata());
    });
  }
  const auto write = [&](const Program& program) {
    pirogue::save(program, path, jit.weights_path, path.extension() == ".onnx" ? options.opset : std::nullopt,
                  metadata());
  };
  const bool keeps_weights = !jit.kept_weights.empty() && precision_of(options) == Precision();
  if (!keeps_weights) return jit.with_copy(Stage::Tensor, write);
  jit.with_copy(Stage::Paddle, [&](const Program& source) {
    Program program = cf::fold_defaults(source);
    if (wants_optimised(path)) {
      // No pass folds a variable.
      weights_to_state(program, jit.kept_weights, false);
      jit.lower(program, Stage::Tensor);
      state_to_weights(program);
    }
    write(program);
  });
}

ModelBytes Model::bytes() const {
  const JitModel& jit = JitModel::of(compiled());
  ModelBytes bytes;
  jit.with_copy(Stage::Paddle, [&](const Program& source) {
    std::tie(bytes.program, bytes.weights) = pir_file::bytes_of(source, precision_of(jit.options), metadata());
  });
  return bytes;
}

}  // namespace pirogue
