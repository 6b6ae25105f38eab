#include "tools/api/model.h"

#include <algorithm>

#include "dialects/autodiff/programs.h"
#include "dialects/cf/defaults.h"
#include "dialects/cf/state.h"
#include "executor/runtime/offsets.h"
#include "pir/clone.h"
#include "pir/pass_manager.h"
#include "pir/printer.h"
#include "pir/walk.h"
#include "support/control_group.h"
#include "support/fork.h"
#include "support/process.h"
#include "support/threads.h"
#include "tools/api/compiled.h"
#include "tools/shared_state.h"
#include "tools/startup.h"
#include "translator/load.h"
#include "translator/pir_file/pir_file.h"
#include "translator/save.h"

namespace pirogue {
namespace {

/// With whole paths, since the process may move to another folder.
Options checked(Options options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail("threads must be from 1 to {}, or 0 for all that are allowed; found {}", kMaxThreads, options.threads);
  }
  for (Path& plugin : options.plugins) plugin = std::filesystem::current_path() / plugin;
  return options;
}

LoadOptions load_options(const Options& options) {
  LoadOptions load = {.weights = options.weights,
                      .fetch = options.fetch,
                      .shapes = options.shapes,
                      .seed = options.seed,
                      .gradients = options.wrt};
  if (options.startup) load.initial = run_startup(*options.startup, options.seed.value_or(0), options.plugins);
  return load;
}

EngineOptions engine_options(const Options& options) {
  return {options.backends, options.plugins, options.device, {.allows_tf32 = options.tf32}, options.data_parallel};
}

CompileOptions compile_options(const Options& options) {
  return {.threads = options.threads, .optimize = options.optimize, .precision = options.precision};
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

int threads_of(const Options& options) { return options.threads > 0 ? options.threads : default_threads(); }

Program at_stage(Stage stage, Program program, const Options& options) {
  const ThreadLimit limit(threads_of(options));
  PassManager(program.context(), passes_to(program.context(), stage, compile_options(options))).run(program);
  return program;
}

Executable executable_of(Program program, const Engine& engine, const Options& options) {
  Executable executable(std::move(program), engine.registry(), run_options(options));
  if (options.data_parallel) share_state(join_ranks(), executable);
  return executable;
}

Port port_of(std::string name, const Type& type) {
  Port port = {std::move(name), type.dtype()};
  if (!type.has_rank()) return port;
  port.shape.emplace();
  for (const Dim& dim : type.dims()) port.shape->push_back(dim.is_constant() ? dim.value() : -1);
  return port;
}

Port input_port(const Program& program, const Value* input) {
  Port port = port_of(input->name(), input->type());
  if (const auto& declared = program.declared_shape(input->index())) port.shape = declared;
  return port;
}

}  // namespace

EngineOptions without_backends(const Options& options) {
  return {.backends = Strings{}, .plugins = options.plugins, .data_parallel = options.data_parallel};
}

std::shared_ptr<const Model::Compiled> Model::Compiled::make(const Reader& read, const Path& place,
                                                             const Options& options) {
  const ForkGuard guard;
  const BudgetScope counted(budget_of(options.memory_limit));
  Options settled = checked(options);
  const auto engine = std::make_shared<Engine>(engine_options(settled));
  SourceModel model = read(engine->context());
  Program program = take_program(model, place);
  Program source = model.with_defaults ? std::move(*model.with_defaults) : clone(program);
  cf::forget_initial_state(source);
  settled.precision = model.precision_under(settled.precision);
  const auto compiled = with_location(place.string(), [&] {
    return std::make_shared<Compiled>(std::move(settled), engine, std::move(source), std::move(program));
  });
  if (!options.files_stay) {
    detach_weights(weights_in(compiled->program().body()), weights_in(compiled->source.body()));
  }
  if (model.weights_path) compiled->weights_path = std::filesystem::absolute(*model.weights_path);
  return compiled;
}

Model::Compiled::Compiled(Options given, std::shared_ptr<Engine> own, Program read, Program usual)
    : options(std::move(given)),
      engine(std::move(own)),
      source(std::move(read)),
      variants(
          executable_of(std::move(usual), *engine, options), CallForms(source),
          [this](Context& context) { return clone_into(context, source); }, engine_options(options),
          run_options(options)) {
  const Program& program = this->program();
  for (const Value* input : program.inputs()) inputs.push_back(input_port(program, input));
  for (const Value* input : source.inputs()) {
    if (cf::has_default(input)) optional_inputs.push_back(input_port(source, input));
  }
  for (size_t i = 0; i < program.outputs().size(); ++i) {
    outputs.push_back(port_of(program.output_names()[i], program.outputs()[i]->type()));
  }
}

void Model::Compiled::with_copy(Stage stage, const std::function<void(Program&)>& use) const {
  const NamedTensors state = variants.state();
  const ForkGuard guard;
  // No context allows IR to be built beside a run on another thread.
  Engine own(stage == Stage::Paddle ? without_backends(options) : engine_options(options));
  Program copy = clone_into(own.context(), source);
  cf::set_initial_state(copy, state);
  if (stage != Stage::Paddle) copy = at_stage(stage, cf::fold_defaults(copy), options);
  use(copy);
}

Model Model::load(const Path& path, const Options& options) {
  const auto read = [&](Context& context) { return open_model(context, path, load_options(options)); };
  return Model(Compiled::make(read, path, options));
}

Model Model::load_bytes(std::string_view program, std::string_view weights, const Options& options) {
  const auto read = [&](Context& context) {
    LoadOptions load = load_options(options);
    if (!weights.empty()) load.weight_bytes = weights;
    return open_model_bytes(context, program, load);
  };
  Options detached = options;
  detached.files_stay = false;
  return Model(Compiled::make(read, kInMemory, detached));
}

const std::vector<Port>& Model::inputs() const { return compiled_->inputs; }
const std::vector<Port>& Model::optional_inputs() const { return compiled_->optional_inputs; }
const std::vector<Port>& Model::outputs() const { return compiled_->outputs; }

std::vector<Tensor> Model::run(const NamedTensors& inputs, const Limits& limits) const {
  std::vector<Tensor> outputs = compiled_->variants.run(inputs, {}, limits);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (are_stale_offsets(compiled_->program(), outputs, i)) outputs[i] = Tensor(outputs[i].dtype(), {0});
  }
  return outputs;
}

void Model::trim() const {
  compiled_->variants.trim();
  trim_heap();
}

NamedTensors Model::state() const { return compiled_->variants.state(); }
void Model::set_state(const NamedTensors& values) const { compiled_->variants.set_state(values); }

std::pair<Model, Model> Model::differentiate(const Strings& wrt) const {
  const auto compiled = [&](const Program& half, const char* place) {
    const auto read = [&](Context& context) { return model_of(clone_into(context, half)); };
    return Model(Compiled::make(read, place, compiled_->options));
  };
  std::optional<std::pair<Model, Model>> both;
  compiled_->with_copy(Stage::Paddle, [&](Program& source) {
    PassManager(source.context(), passes_before_gradients(source.context())).run(source);
    const autodiff::Halves halves = autodiff::split_gradients(source, wrt, {"lower-paddle"});
    both = {compiled(halves.forward, "the forward half"), compiled(halves.backward, "the backward half")};
  });
  return both.value();
}

std::string Model::ir() const {
  std::string text;
  compiled_->with_copy(Stage::Tensor, [&](const Program& program) { text = print(program).text; });
  return text;
}

std::string Model::plan() const { return print(compiled_->program()).text; }

void Model::save(const Path& path) const {
  const Options& options = compiled_->options;
  if (path.extension() == ".pir") {
    return compiled_->with_copy(Stage::Paddle,
                                [&](const Program& source) { pir_file::write(source, path, options.precision); });
  }
  compiled_->with_copy(Stage::Tensor, [&](const Program& program) {
    pirogue::save(program, path, compiled_->weights_path, path.extension() == ".onnx" ? options.opset : std::nullopt);
  });
}

ModelBytes Model::bytes() const {
  ModelBytes bytes;
  compiled_->with_copy(Stage::Paddle, [&](const Program& source) {
    std::tie(bytes.program, bytes.weights) = pir_file::bytes_of(source, compiled_->options.precision);
  });
  return bytes;
}

void translate(const Path& source, const Path& target, const Options& options) {
  const ForkGuard guard;
  const BudgetScope counted(budget_of(options.memory_limit));
  Engine engine(without_backends(options));
  Options settled = checked(options);
  SourceModel model = open_model(engine.context(), source, load_options(options));
  if (target.extension() == ".pir" && options.precision == DType::F32 && !options.wrt && !options.opset) {
    return pir_file::write(take_source(model, source), target, model.precision);
  }
  settled.precision = model.precision_under(options.precision);
  const Stage stage =
      is_half(settled.precision) || options.wrt || wants_optimised(target) ? Stage::Tensor : Stage::Paddle;
  save(at_stage(stage, take_program(model, source), settled), target, model.weights_path, options.opset);
}

}  // namespace pirogue
