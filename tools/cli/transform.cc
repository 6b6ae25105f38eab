// The commands that print or save a program.

#include "executor/dot.h"
#include "pir/pass_manager.h"
#include "pir/printer.h"
#include "tools/cli/commands.h"

namespace pirogue::cli {
namespace {

Program transformed(Engine& engine, const Options& options) {
  for (const std::string& name : options.passes) {
    if (!engine.context().passes().contains(name)) {
      throw UsageError(fmt::format("there is no pass {}; opt --help lists them", name));
    }
  }
  Program program = load(engine.context(), options.model, options.load);
  PassManager(engine.context(),
              options.passes.empty() ? passes_to(options.stage, options.compile.optimize) : options.passes)
      .verify_each()
      .run(program);
  return program;
}

}  // namespace

void translate(const Options& options) {
  Engine engine(engine_options(options));
  save(transformed(engine, options), options.output);
}

void opt(const Options& options) {
  Engine engine(engine_options(options));
  const Program program = transformed(engine, options);
  const auto plan = options.dot && options.stage == Stage::Plan ? std::make_unique<MemoryPlan>(program) : nullptr;
  fmt::print("{}", options.dot ? to_dot(program, plan.get()) : print(program).text);
}

}  // namespace pirogue::cli
