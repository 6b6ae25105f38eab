#include "tools/api/translate.h"

#include "pir/pass_manager.h"
#include "support/control_group.h"
#include "support/fork.h"
#include "support/threads.h"
#include "translator/load.h"
#include "translator/pir_file/pir_file.h"
#include "translator/save.h"

namespace pirogue {

Program lowered(SourceModel& model, const Path& path, Options options, Stage stage, const Strings& passes) {
  inherit(options, model.precision);
  const CompileOptions compile = compile_options(options);
  if (compile.precision != Precision() || options.wrt) stage = std::max(stage, Stage::Tensor);
  Program program = take_program(model, path);
  const Strings to_stage = passes_to(program.context(), stage, compile);
  const ThreadLimit limit(options.threads > 0 ? options.threads : default_threads());
  configured(program.context(), passes.empty() ? to_stage : passes, compile).verify_each().run(program);
  return program;
}

Strings translate_at(Stage stage, Engine& engine, const Path& source, const Path& target, const Options& options) {
  SourceModel model = open_model(engine.context(), source, load_options(options));
  const bool is_as_read = stage == Stage::Paddle && compile_options(options).precision == Precision() && !options.wrt;
  // Only .pir can hold the source program, with its defaults and open ranks.
  if (is_as_read && target.extension() == ".pir" && !options.opset) {
    pir_file::write(take_source(model, source), target, model.precision, model.summary.metadata);
    return {};
  }
  if (wants_optimised(target)) stage = std::max(stage, Stage::Tensor);
  const Program program = lowered(model, source, options, stage);
  return save(program, target, model.weights_path, options.opset, model.summary.metadata);
}

void translate(const Path& source, const Path& target, const Options& options) {
  const ForkGuard guard;
  const BudgetScope counted(budget_of(options.memory_limit));
  Engine engine(without_backends(options));
  translate_at(Stage::Paddle, engine, source, target, options);
}

}  // namespace pirogue
