// The commands that print or save a program.

#include "executor/dot.h"
#include "pir/pass_manager.h"
#include "pir/printer.h"
#include "tools/cli/commands.h"
#include "translator/save.h"

namespace pirogue::cli {
namespace {

Program transformed(Engine& engine, Program program, const Options& options) {
  const Strings to_stage = passes_to(options.stage, options.compile.optimize, options.compile.disabled_passes);
  PassManager(engine.context(), options.passes.empty() ? to_stage : options.passes).verify_each().run(program);
  return program;
}

}  // namespace

void translate(const Options& options) {
  Engine engine(engine_options(options));
  check_pass_names(engine, options);
  Model model = open_model(engine.context(), options.model, options.load);
  save(transformed(engine, take_program(model, options.model), options), options.output, model.weights_path);
}

void opt(const Options& options) {
  Engine engine(engine_options(options));
  check_pass_names(engine, options);
  const Program program = transformed(engine, load(engine.context(), options.model, options.load), options);
  const auto plan = options.dot && options.stage == Stage::Plan ? std::make_unique<MemoryPlan>(program) : nullptr;
  fmt::print("{}", options.dot ? to_dot(program, plan.get()) : print(program).text);
}

}  // namespace pirogue::cli
