// The commands that print or save a program.

#include "executor/analysis/dot.h"
#include "executor/executable.h"
#include "pir/printer.h"
#include "support/text.h"
#include "tools/api/translate.h"
#include "tools/cli/commands.h"
#include "translator/load.h"

namespace pirogue::cli {

void translate(const Arguments& arguments) {
  Engine engine(engine_options(arguments));
  for (const std::string& what : translate_at(arguments.stage, engine, arguments.model, arguments.output, arguments)) {
    fmt::print(stderr, "pirogue: dropped {}\n", what);
  }
}

void compile(const Arguments& arguments) {
  // A file under another name might be taken for a model, which holds no code.
  if (!arguments.output.ends_with(".pirx")) throw UsageError("-o takes a .pirx file");
  pirogue::compile(arguments.model, arguments.output, arguments, arguments.targets);
}

void opt(const Arguments& arguments) {
  Engine engine(engine_options(arguments));
  const auto& emitters = engine.registry().emitters();
  const bool emits_thunks = arguments.emit == "thunks";
  if (!arguments.emit.empty() && !emits_thunks && !emitters.contains(arguments.emit)) {
    throw UsageError(fmt::format("--emit takes one of {}, thunks; found {}",
                                 join(emitters, [](const auto& each) { return each.first; }), arguments.emit));
  }
  SourceModel model = open_model(engine.context(), arguments.model, load_options(arguments));
  if (emits_thunks) {
    Program program = lowered(model, arguments.model, arguments, Stage::Paddle, arguments.passes);
    return fmt::print("{}",
                      print(Executable(std::move(program), engine.registry(), compile_options(arguments)).plan()));
  }
  const Stage stage = arguments.emit.empty() ? arguments.stage : std::max(arguments.stage, Stage::Kernel);
  const Program program = lowered(model, arguments.model, arguments, stage, arguments.passes);
  if (!arguments.emit.empty()) return fmt::print("{}", emitters.at(arguments.emit)(program));
  const auto plan =
      arguments.dot && arguments.stage == Stage::Plan ? std::make_unique<BufferAssignment>(program) : nullptr;
  fmt::print("{}", arguments.dot ? to_dot(program, plan.get()) : print(program).text);
}

}  // namespace pirogue::cli
