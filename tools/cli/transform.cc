// The commands that print or save a program.

#include "executor/analysis/dot.h"
#include "pir/pass_manager.h"
#include "pir/printer.h"
#include "support/text.h"
#include "tools/cli/commands.h"
#include "translator/pir_file/pir_file.h"
#include "translator/save.h"

namespace pirogue::cli {
namespace {

/// Whether the output is the program as it was read, in the format that has a place for all of it.
bool keeps_source(const Options& options) {
  return options.output.ends_with(".pir") && options.stage == Stage::Paddle &&
         options.compile.precision == DType::F32 && !options.load.gradients && !options.opset;
}

Program transformed(Engine& engine, Program program, const Options& options) {
  const Stage least = !options.emit.empty() ? Stage::Kernel
                      : is_half(options.compile.precision) || options.load.gradients || wants_optimised(options.output)
                          ? Stage::Tensor
                          : Stage::Paddle;
  const Strings to_stage = passes_to(engine.context(), std::max(options.stage, least), options.compile);
  PassManager(engine.context(), options.passes.empty() ? to_stage : options.passes).verify_each().run(program);
  return program;
}

}  // namespace

void translate(const Options& options) {
  Engine engine(options.engine);
  check_pass_names(engine, options);
  SourceModel model = open_model(engine.context(), options.model, options.load);
  if (keeps_source(options)) return pir_file::write(take_source(model, options.model), options.output, model.precision);
  const Program program = transformed(engine, take_program(model, options.model), options.settled_by(model));
  for (const std::string& check : save(program, options.output, model.weights_path, options.opset)) {
    fmt::print(stderr, "pirogue: dropped a run-time check: {}\n", check);
  }
}

void opt(const Options& options) {
  Engine engine(options.engine);
  check_pass_names(engine, options);
  const auto& emitters = engine.registry().emitters();
  if (!options.emit.empty() && !emitters.contains(options.emit)) {
    throw UsageError(fmt::format("--emit takes one of {}; found {}",
                                 join(emitters, [](const auto& each) { return each.first; }), options.emit));
  }
  SourceModel model = open_model(engine.context(), options.model, options.load);
  const Program program = transformed(engine, take_program(model, options.model), options.settled_by(model));
  if (!options.emit.empty()) return fmt::print("{}", emitters.at(options.emit)(program));
  const auto plan = options.dot && options.stage == Stage::Plan ? std::make_unique<BufferAssignment>(program) : nullptr;
  fmt::print("{}", options.dot ? to_dot(program, plan.get()) : print(program).text);
}

}  // namespace pirogue::cli
