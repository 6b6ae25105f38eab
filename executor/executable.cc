#include "executor/executable.h"

#include <algorithm>

#include "dialects/cf/state.h"
#include "dialects/kernel/ops.h"
#include "executor/offsets.h"
#include "executor/runtime/runner.h"
#include "support/machine_code.h"
#include "support/threads.h"

namespace pirogue {
namespace {

bool host_reads_elements(const Program& program, const std::string& name) {
  const auto input = std::ranges::find(program.inputs(), name, &Value::name);
  return input == program.inputs().end() || name.ends_with(kOffsetsSuffix) ||
         std::ranges::any_of((*input)->uses(), [](const Use& use) {
           return !use.user->is(kernel::kToDeviceOp) && !use.user->has(Trait::Measures);
         });
}

/// `inputs`, with a copy on the host of each of those `on_device` that it needs.
NamedTensors with_downloads(const Program& program, NamedTensors inputs, const std::set<std::string>& on_device,
                            const Device& device) {
  for (auto& [name, tensor] : inputs) {
    if (on_device.contains(name) && tensor.size() > 0 && host_reads_elements(program, name)) {
      tensor = device.download(tensor);
    }
  }
  return inputs;
}

}  // namespace

struct Executable::Compiled {
  Compiled(PlannedProgram planned, const KernelRegistry& registry, const CompileOptions& options, int threads,
           const MachineCode* code)
      : program(std::move(planned.program)),
        threads(threads),
        code(code),
        kernels(program, planned.plan, registry, options.checks_shapes),
        runner(std::move(planned.plan), kernels, registry.device(), {threads, options.cache_bytes}) {
    cf::forget_initial_state(program);
  }

  Program program;
  int threads;
  const MachineCode* code;
  CompiledKernels kernels;
  runtime::Runner runner;
};

Executable::Executable(PlannedProgram planned, const KernelRegistry& registry, const CompileOptions& options,
                       const MachineCode* code) {
  const int threads = options.threads > 0 ? options.threads : default_threads();
  const ThreadLimit limit(threads);
  const MachineCode::Scope scope(code);
  if (const Device* device = registry.device()) device->require();
  compiled_ = std::make_unique<Compiled>(std::move(planned), registry, options, threads, code);
}

Executable::Executable(Executable&&) noexcept = default;
Executable& Executable::operator=(Executable&&) noexcept = default;
Executable::~Executable() = default;

const Program& Executable::program() const { return compiled_->program; }
const runtime::Plan& Executable::plan() const { return compiled_->runner.plan(); }
const CompiledKernels& Executable::kernels() const { return compiled_->kernels; }
int Executable::threads() const { return compiled_->threads; }
NamedTensors Executable::state() const { return compiled_->runner.state(); }
void Executable::set_state(const NamedTensors& values) const { compiled_->runner.set_state(values); }
runtime::State Executable::copy_state() const { return compiled_->runner.copy_state(); }
void Executable::trim() const { compiled_->runner.trim(); }

std::vector<Tensor> Executable::run(const NamedTensors& inputs, const Observer& observer, const Limits& limits,
                                    runtime::SessionCall* session, const DeviceCall* device_call) const {
  const auto observe_thunk = [&](const runtime::Thunk& thunk, Clock::time_point start, Clock::time_point end,
                                 const runtime::Prepared* prepared) {
    const bool has_run = prepared && prepared->launch.run;
    observer(kernels().op_of(thunk), start, end, has_run ? kernels().work_of(thunk, *prepared) : Work());
  };
  const MachineCode::Scope scope(compiled_->code);
  const auto run_with = [&](const NamedTensors& given, const DeviceCall* call) {
    return compiled_->runner.run(with_all_offsets(program(), given),
                                 observer ? runtime::Observer(observe_thunk) : nullptr, limits, session, call);
  };
  if (!device_call) return run_with(inputs, nullptr);

  const Device* device = kernels().registry().device();
  if (!device) fail("the model runs on the CPU, and takes only tensors in host memory");
  device->wait_for(device_call->stream);
  DeviceCall call = *device_call;
  if (!call.allocate) {
    call.allocate = [&](size_t /*output*/, size_t bytes) { return device->allocate(bytes, call.stream); };
  }
  return run_with(with_downloads(program(), inputs, call.inputs, *device), &call);
}

}  // namespace pirogue
