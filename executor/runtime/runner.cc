#include "executor/runtime/runner.h"

#include <algorithm>

#include "executor/runtime/alarm.h"
#include "executor/runtime/input_check.h"
#include "executor/runtime/shape_error.h"
#include "executor/runtime/thunks.h"
#include "support/text.h"
#include "support/threads.h"

namespace pirogue::runtime {
namespace {

/// A smaller output is copied, which costs less than the buffer that its caller might keep.
constexpr size_t kMinLentBytes = size_t{64} << 10;

void write_state(const NamedTensors& values, State& state) {
  if (values.empty()) return;
  const ForkGuard guard;
  state.write(values);
}

/// Those that the host computed, or reads too.
void upload_outputs(std::vector<Tensor>& outputs, Frame& frame) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (frame.device_outputs.contains(i) || !copy_to_caller(i, outputs[i].data(), outputs[i].byte_size(), frame)) {
      continue;
    }
    outputs[i] = Tensor(outputs[i].dtype(), outputs[i].shape(), frame.device_outputs[i]);
  }
  frame.stream->finish();
  frame.device_outputs.clear();
}

}  // namespace

Runner::Runner(Plan plan, const KernelLibrary& kernels, const Device* device, const RunOptions& options)
    : plan_(std::move(plan)), kernels_(kernels), device_(device), options_(options), state_(plan_.variables, device) {
  for (Global& variable : plan_.variables) variable.elements = {};
  for (const Global& constant : plan_.constants) {
    const Tensor elements = constant.elements.load();
    constants_.push_back(constant.is_on_device ? device->upload(elements) : elements.shared_data());
  }
}

std::vector<Tensor> Runner::run(NamedTensors inputs, const Observer& observer, const Limits& limits,
                                SessionCall* session, const DeviceCall* device_call) {
  const NamedTensors settings = take_settings(inputs);
  check_inputs(plan_, inputs);
  const Alarm alarm(limits);
  const auto turn = session ? std::unique_lock<Turn>() : take_turn();
  const BudgetScope counted(budget_, [this] { trim(); });
  State& state = session ? *session->state : state_;
  state.check_not_corrupt();
  state.check_has_memory();
  write_state(settings, state);
  const ThreadLimit limit(options_.threads);

  if (!has_run_ && !has_run_.exchange(true)) {
    const ForkGuard guard;
    const LimitScope polled(alarm.limits());
    kernels_.anticipate(inputs);
  }

  // A frame that an error leaves half way is dropped.
  std::unique_ptr<Frame> frame = take_frame();
  frame->limits = alarm.limits();
  frame->observer = observer ? &observer : nullptr;
  frame->is_in_session = session != nullptr;
  frame->device_call = device_call;
  bind_inputs(inputs, session, *frame);
  if (session) state.share_with(*frame);
  run_body(*frame, state);
  std::vector<Tensor> outputs = take_outputs(session, *frame);
  // An idle frame keeps no caller's memory alive.
  if (session) state_.share_with(*frame);
  if (plan_.has_appends) {
    for (Slot& slot : frame->slots) slot.room = nullptr;
    for (Slot& slot : frame->in_transit) slot.room = nullptr;
  }

  const ForkGuard guard;
  const std::scoped_lock lock(mutex_);
  idle_frames_.emplace_back(ThreadLimit::current(), std::move(frame));
  return outputs;
}

NamedTensors Runner::state() {
  const auto turn = take_turn();
  return state_.read();
}

void Runner::set_state(const NamedTensors& values) {
  const auto turn = take_turn();
  write_state(values, state_);
}

State Runner::copy_state() {
  const auto turn = take_turn();
  const BudgetScope counted(budget_, [this] { trim(); });
  return state_.copy();
}

void Runner::trim() {
  const ForkGuard guard;
  const std::scoped_lock lock(mutex_);
  if (idle_frames_.size() > 1) idle_frames_.erase(idle_frames_.begin(), idle_frames_.end() - 1);
  for (const auto& [threads, frame] : idle_frames_) {
    for (Buffer& buffer : frame->buffers) buffer.release();
    for (Lane& lane : frame->lanes) lane.scratch.release();
    frame->device_lane.scratch.release();
  }
}

/// Takes the inputs that name state variables.
NamedTensors Runner::take_settings(NamedTensors& inputs) const {
  NamedTensors settings;
  for (auto next = inputs.begin(); !state_.empty() && next != inputs.end();) {
    const auto given = next++;
    if (state_.has(given->first) && std::ranges::count(plan_.inputs, given->first, &Input::name) == 0) {
      settings.insert(inputs.extract(given));
    }
  }
  return settings;
}

std::unique_lock<Turn> Runner::take_turn() {
  if (state_.empty()) return {};
  std::unique_lock turn(turn_);
  state_.check_not_corrupt();
  return turn;
}

std::unique_ptr<Frame> Runner::take_frame() {
  const ForkGuard guard;
  const std::scoped_lock lock(mutex_);
  const auto idle =
      std::ranges::find(idle_frames_.rbegin(), idle_frames_.rend(), ThreadLimit::current(), &IdleFrame::first);
  if (idle == idle_frames_.rend()) return make_frame();
  std::unique_ptr<Frame> frame = std::move(idle->second);
  idle_frames_.erase(std::prev(idle.base()));
  return frame;
}

std::unique_ptr<Frame> Runner::make_frame() const {
  auto frame = std::make_unique<Frame>(Frame{.kernels = &kernels_,
                                             .stream = device_ ? device_->open_stream() : nullptr,
                                             .slots = std::vector<Slot>(plan_.slot_count),
                                             .cache = LaunchCache(options_.cache_bytes, plan_.thunk_count)});
  frame->last_prepared.resize(plan_.thunk_count);
  frame->device_lane.scratch = Buffer(frame->stream.get());
  for (const bool is_on_device : plan_.is_buffer_on_device) {
    frame->buffers.emplace_back(is_on_device ? frame->stream.get() : nullptr);
  }
  for (size_t i = 0; i < constants_.size(); ++i) {
    (*frame)[plan_.constants[i].value] = {constants_[i].get(), plan_.constants[i].elements.shape()};
  }
  state_.share_with(*frame);
  return frame;
}

void Runner::bind_inputs(NamedTensors& inputs, const SessionCall* session, Frame& frame) const {
  for (const Input& input : plan_.inputs) {
    Tensor& tensor = inputs.at(input.name);
    Slot& slot = frame[input.value];
    if (session && session->input_rooms.contains(input.name)) {
      const Room& room = session->input_rooms.at(input.name);
      input.growing_axis == room->axis() ? void(slot.room = room) : void(tensor = dense_copy(tensor, room));
    }
    slot.data = tensor.data();
    slot.shape = tensor.shape();
  }
}

void Runner::run_body(Frame& frame, State& state) const {
  const LimitScope polled(frame.limits);
  const auto abandon = [&] { frame.commit ? state.mark_corrupt() : frame.journal.roll_back(); };
  try {
    if (frame.stream) frame.stream->begin(frame.limits);
    run_thunks(plan_.thunks, frame);
    if (frame.stream) frame.stream->finish();
  } catch (const LateError& error) {
    abandon();
    throw Error(error.what());
  } catch (const Error& error) {
    abandon();
    if (frame.is_inferring) throw ShapeError(error.what());
    throw;
  } catch (...) {
    abandon();
    throw;
  }
  frame.commit.reset();
  frame.journal.clear();
}

std::vector<Tensor> Runner::take_outputs(SessionCall* session, Frame& frame) const {
  std::vector<Tensor> outputs;
  for (const auto& [name, value] : plan_.outputs) {
    const auto& [data, shape, room] = frame[value];
    if (!data) fail("output {} was never set", quote(name));
    if (const auto copied = frame.device_outputs.find(outputs.size());
        copied != frame.device_outputs.end() && copied->second) {
      outputs.emplace_back(value.dtype, shape, copied->second);
      continue;
    }
    if (room) {
      const Tensor tensor(value.dtype, shape, room->memory());
      const bool keeps_room = session && session->output_rooms.contains(outputs.size());
      if (keeps_room) session->output_rooms[outputs.size()] = room;
      // A session may hold a shorter value in the same memory.
      const bool is_given = keeps_room || (!session && room->is_dense(shape) && room->try_take(shape[room->axis()]));
      outputs.push_back(is_given ? tensor : dense_copy(tensor, room));
      continue;
    }
    const size_t bytes = element_count(shape) * value.element_size;
    std::shared_ptr<std::byte> lent;
    for (size_t k = 0; bytes >= kMinLentBytes && !lent && k < frame.buffers.size(); ++k) {
      lent = frame.buffers[k].lend(data, bytes);
    }
    outputs.push_back(lent ? Tensor(value.dtype, shape, lent) : Tensor::copy_of(value.dtype, shape, data));
  }
  if (frame.device_call) upload_outputs(outputs, frame);
  return outputs;
}

}  // namespace pirogue::runtime
