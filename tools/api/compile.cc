#include <algorithm>

#include "dialects/kernel/ops.h"
#include "executor/emit_plan.h"
#include "executor/precompile.h"
#include "pir/printer.h"
#include "pir/walk.h"
#include "support/control_group.h"
#include "support/fork.h"
#include "support/memory.h"
#include "support/text.h"
#include "support/threads.h"
#include "tools/api/options.h"
#include "tools/compiled_file/loaded_build.h"
#include "translator/load.h"

namespace pirogue {
namespace {

void check_options(const Options& options) {
  if (options.device != "cpu") {
    fail("only code for the CPU is compiled ahead of time, and not for {}", quote(options.device));
  }
  if (options.data_parallel) fail("data-parallel training is not compiled ahead of time");
  for (const std::string& name : options.backends.value_or(Strings{})) {
    if (name != "llvm" && name != "reference") {
      fail("the runtime has the back ends llvm and reference, and not {}", quote(name));
    }
  }
}

std::vector<CpuTarget> targets_named(const Strings& names) {
  if (names.empty()) fail("there is no target to compile for");
  std::vector<CpuTarget> targets;
  for (const std::string& name : names) {
    CpuTarget target = named_target(name);
    if (std::ranges::count(targets, target) == 0) targets.push_back(std::move(target));
  }
  return targets;
}

void refuse_plugins(const Program& program) {
  walk(program.body(), [](const Operation& op) {
    const std::string_view dialect = op.def().dialect();
    if (dialect == "tensor" || dialect == "cf" || dialect == "kernel") return;
    const Operation& located = op.parent() && op.parent()->is(kernel::kCallOp) ? *op.parent() : op;
    fail("{}: {} is a plug-in's op, which cannot be compiled ahead of time unless it has an expansion",
         located.describe(), op.name());
  });
}

/// Loads the build, though its code may be for another CPU: its kernels then pack their weights, and miss no code.
void pack_weights(compiled_file::Build& build, int threads) {
  compiled_file::Build trial = build;
  trial.weights = std::exchange(build.weights, {});
  const compiled_file::LoadedBuild loaded(std::move(trial), threads);
  for (const auto& [key, weight] : loaded.weights()) build.weights[key] = weight.forms();
}

compiled_file::Build build_of(Program program, const Engine& engine, const CompileOptions& options) {
  PlannedProgram planned = plan_program(std::move(program), engine.registry(), options);
  refuse_plugins(planned.program);
  CodeImage code = precompile(planned, engine.registry());
  PrintedProgram printed = print(planned.program);
  compiled_file::Build build = {cpu_target(), std::move(printed.text), {}, std::move(planned.plan), std::move(code)};
  for (const auto& [key, weight] : printed.weights) build.weights[key].original = weight.load();
  return build;
}

}  // namespace

void compile(const Path& source, const Path& file, const Options& options, const Strings& targets) {
  check_options(options);
  const ForkGuard guard;
  const BudgetScope counted(budget_of(options.memory_limit));
  const ThreadLimit limit(checked_threads(options) > 0 ? options.threads : default_threads());
  Engine engine({.backends = options.backends.value_or(Strings{"llvm"}), .plugins = options.plugins});
  compiled_file::Writer writer(file);
  compiled_file::Description description;
  for (const CpuTarget& target : targets_named(targets)) {
    const TargetScope scope(target);
    compiled_file::Build build;
    {
      SourceModel model = open_model(engine.context(), source, load_options(options));
      description = {model.summary.metadata, model.summary.stated_shapes};
      Options own = options;
      inherit(own, model.precision);
      Program program = take_program(model, source);
      build =
          with_location(source.string(), [&] { return build_of(std::move(program), engine, compile_options(own)); });
    }
    with_location(source.string(), [&] { pack_weights(build, options.threads); });
    writer.add(build);
  }
  writer.finish(description);
}

}  // namespace pirogue
