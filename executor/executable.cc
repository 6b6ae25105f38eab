#include "executor/executable.h"

#include <algorithm>
#include <mutex>

#include "dialects/cf/state.h"
#include "executor/runtime/alarm.h"
#include "executor/runtime/input_check.h"
#include "executor/runtime/instruction.h"
#include "executor/runtime/offsets.h"
#include "pir/pass_manager.h"
#include "support/fork.h"
#include "support/memory.h"
#include "support/text.h"
#include "support/threads.h"

namespace pirogue {
namespace {

/// A smaller output is copied, which costs less than the buffer that its caller might keep.
constexpr size_t kMinLentBytes = size_t{64} << 10;

/// With the number of threads that its kernels are prepared for.
using IdleFrame = std::pair<int, std::unique_ptr<Frame>>;

Program planned(Program program, const CompileOptions& options) {
  PassManager(program.context(), passes_to(program.context(), Stage::Plan, options)).run(program);
  return program;
}

}  // namespace

class Executable::Compiled {
 public:
  Compiled(Program program, const KernelRegistry& registry, const CompileOptions& options)
      : program_(std::move(program)),
        options_(options),
        layout_(program_, registry, options.shuffle_seed),
        body_(program_.body(), layout_) {
    for (const Value* input : program_.inputs()) input_slots_.push_back(layout_.slot_of(input));
    for (const Value* output : program_.outputs()) output_slots_.push_back(layout_.slot_of(output));
    cf::forget_initial_state(program_);
  }

  const Program& program() const { return program_; }

  std::vector<Tensor> run(NamedTensors inputs, const Observer& observer, const Limits& limits) {
    const NamedTensors settings = take_settings(inputs);
    check_inputs(program_, inputs);
    const Alarm alarm(limits);
    const auto turn = take_turn();
    const BudgetScope counted(budget_, [this] { trim(); });
    write_state(settings);
    const ThreadLimit limit(options_.threads);
    // A frame that an error leaves half way is dropped.
    std::unique_ptr<Frame> frame = take_frame();
    frame->limits = alarm.limits();
    frame->observer = observer ? &observer : nullptr;
    for (const Value* input : program_.inputs()) {
      const Tensor& tensor = inputs.at(input->name());
      Slot& slot = frame->slots[input_slots_[input->index()]];
      slot.data = tensor.data();
      slot.shape = tensor.shape();
    }
    run_whole(*frame);
    std::vector<Tensor> outputs = take_outputs(*frame);
    const ForkGuard guard;
    const std::scoped_lock lock(mutex_);
    idle_frames_.emplace_back(ThreadLimit::current(), std::move(frame));
    return outputs;
  }

  void trim() {
    const ForkGuard guard;
    const std::scoped_lock lock(mutex_);
    if (idle_frames_.size() > 1) idle_frames_.erase(idle_frames_.begin(), idle_frames_.end() - 1);
    for (const auto& [threads, frame] : idle_frames_) {
      for (Buffer& buffer : frame->buffers) buffer.release();
      for (CallSpace& lane : frame->lanes) lane.scratch.release();
      frame->on_device.scratch.release();
    }
  }

  NamedTensors state() {
    const auto turn = take_turn();
    return layout_.state().read();
  }

  void set_state(const NamedTensors& values) {
    const auto turn = take_turn();
    write_state(values);
  }

 private:
  /// Takes the inputs that name state variables.
  NamedTensors take_settings(NamedTensors& inputs) {
    NamedTensors settings;
    for (auto next = inputs.begin(); !layout_.state().empty() && next != inputs.end();) {
      const auto given = next++;
      const bool is_input = std::ranges::count(program_.inputs(), given->first, &Value::name) > 0;
      if (!is_input && layout_.state().has(given->first)) settings.insert(inputs.extract(given));
    }
    return settings;
  }

  void write_state(const NamedTensors& values) {
    if (values.empty()) return;
    const ForkGuard guard;
    layout_.state().write(values);
  }

  std::unique_lock<Turn> take_turn() {
    if (layout_.state().empty()) return {};
    std::unique_lock turn(turn_);
    if (is_spoiled_) fail("an earlier call failed while it was changing the state; load the model again");
    return turn;
  }

  void run_whole(Frame& frame) {
    const LimitScope polled(frame.limits);
    try {
      run_body(frame);
    } catch (...) {
      if (frame.commit) is_spoiled_ = true;
      throw;
    }
    frame.commit.reset();
  }

  void run_body(Frame& frame) const {
    if (!frame.stream) return body_.run(frame);
    try {
      frame.stream->begin(frame.limits);
      body_.run(frame);
      frame.stream->finish();
    } catch (const LateError& error) {
      throw Error(error.what());
    }
  }

  std::unique_ptr<Frame> take_frame() {
    const ForkGuard guard;
    const std::scoped_lock lock(mutex_);
    const auto idle =
        std::ranges::find(idle_frames_.rbegin(), idle_frames_.rend(), ThreadLimit::current(), &IdleFrame::first);
    if (idle == idle_frames_.rend()) return layout_.make_frame(options_.cache_bytes);
    std::unique_ptr<Frame> frame = std::move(idle->second);
    idle_frames_.erase(std::prev(idle.base()));
    return frame;
  }

  std::vector<Tensor> take_outputs(Frame& frame) const {
    std::vector<Tensor> outputs;
    for (size_t i = 0; i < output_slots_.size(); ++i) {
      const auto& [data, shape] = frame.slots[output_slots_[i]];
      if (!data) fail("output {} was never set", quote(program_.output_names()[i]));
      const DType dtype = program_.outputs()[i]->dtype();
      const size_t bytes = element_count(shape) * size_of(dtype);
      std::shared_ptr<std::byte> lent;
      for (size_t k = 0; bytes >= kMinLentBytes && !lent && k < frame.buffers.size(); ++k) {
        lent = frame.buffers[k].lend(data, bytes);
      }
      outputs.push_back(lent ? Tensor(dtype, shape, lent) : Tensor::copy_of(dtype, shape, data));
    }
    return outputs;
  }

  Program program_;
  CompileOptions options_;
  std::shared_ptr<MemoryBudget> budget_ = BudgetScope::current();
  FrameLayout layout_;
  Sequence body_;
  std::vector<size_t> input_slots_, output_slots_;
  std::mutex mutex_;
  Turn turn_;
  bool is_spoiled_ = false;
  std::vector<IdleFrame> idle_frames_;
};

Executable::Executable(Program program, const KernelRegistry& registry, const CompileOptions& options) {
  CompileOptions settled = options;
  if (settled.threads <= 0) settled.threads = default_threads();
  const ThreadLimit limit(settled.threads);
  compiled_ = std::make_unique<Compiled>(planned(std::move(program), settled), registry, settled);
}

Executable::Executable(Executable&&) noexcept = default;
Executable& Executable::operator=(Executable&&) noexcept = default;
Executable::~Executable() = default;

NamedTensors Executable::state() const { return compiled_->state(); }
void Executable::set_state(const NamedTensors& values) const { compiled_->set_state(values); }
void Executable::trim() const { compiled_->trim(); }

const Program& Executable::program() const { return compiled_->program(); }

std::vector<Tensor> Executable::run(const NamedTensors& inputs, const Observer& observer, const Limits& limits) const {
  return compiled_->run(with_all_offsets(program(), inputs), observer, limits);
}

}  // namespace pirogue
