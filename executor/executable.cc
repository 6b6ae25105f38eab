#include "executor/executable.h"

#include "dialects/cf/state.h"
#include "executor/emit_plan.h"
#include "executor/offsets.h"
#include "executor/runtime/runner.h"
#include "pir/pass_manager.h"
#include "support/threads.h"

namespace pirogue {
namespace {

runtime::Plan compile(Program& program, CompiledKernels& kernels, const CompileOptions& options) {
  Strings passes = passes_to(program.context(), Stage::Plan, options);
  // That pass would assign the buffers only to show them.
  std::erase(passes, "plan-memory");
  configured(program.context(), passes, options).run(program);
  const BufferAssignment buffers(program);
  buffers.annotate(program);

  if (const Device* device = kernels.registry().device()) device->require();
  runtime::Plan plan = emit_plan(program, buffers, kernels, options.shuffle_seed);
  kernels.finish_compiling();
  cf::forget_initial_state(program);
  return plan;
}

}  // namespace

struct Executable::Compiled {
  Compiled(Program source, const KernelRegistry& registry, const CompileOptions& options, int threads)
      : program(std::move(source)),
        kernels(program, registry, options.checks_shapes),
        runner(compile(program, kernels, options), kernels, registry.device(), {threads, options.cache_bytes}) {}

  Program program;
  CompiledKernels kernels;
  runtime::Runner runner;
};

Executable::Executable(Program program, const KernelRegistry& registry, const CompileOptions& options) {
  const int threads = options.threads > 0 ? options.threads : default_threads();
  const ThreadLimit limit(threads);
  compiled_ = std::make_unique<Compiled>(std::move(program), registry, options, threads);
}

Executable::Executable(Executable&&) noexcept = default;
Executable& Executable::operator=(Executable&&) noexcept = default;
Executable::~Executable() = default;

const Program& Executable::program() const { return compiled_->program; }
const runtime::Plan& Executable::plan() const { return compiled_->runner.plan(); }
const CompiledKernels& Executable::kernels() const { return compiled_->kernels; }
NamedTensors Executable::state() const { return compiled_->runner.state(); }
void Executable::set_state(const NamedTensors& values) const { compiled_->runner.set_state(values); }
runtime::State Executable::copy_state() const { return compiled_->runner.copy_state(); }
void Executable::trim() const { compiled_->runner.trim(); }

std::vector<Tensor> Executable::run(const NamedTensors& inputs, const Observer& observer, const Limits& limits,
                                    runtime::SessionCall* session) const {
  const auto observe_thunk = [&](const runtime::Thunk& thunk, Clock::time_point start, Clock::time_point end,
                                 const runtime::Prepared* prepared) {
    const bool has_run = prepared && prepared->launch.run;
    observer(kernels().op_of(thunk), start, end, has_run ? kernels().work_of(thunk, *prepared) : Work());
  };
  return compiled_->runner.run(with_all_offsets(program(), inputs),
                               observer ? runtime::Observer(observe_thunk) : nullptr, limits, session);
}

}  // namespace pirogue
