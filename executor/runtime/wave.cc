#include <algorithm>
#include <utility>

#include "executor/runtime/thunks.h"
#include "support/threads.h"

namespace pirogue::runtime {
namespace {

/// Runs of each way that are timed before one is chosen.
constexpr int kTimedRuns = 3;
/// Waking another thread takes a good part of this.
constexpr std::chrono::microseconds kMinTime(20);
/// Some kernels cannot be stopped on a worker, so under a deadline longer ones run in turn.
constexpr std::chrono::milliseconds kMaxTimeUnderDeadline(10);

size_t wave_size(std::span<const Thunk> thunks) {
  const auto is_in_wave = [first = thunks[0].id](size_t id) { return id >= first; };
  size_t size = 1;
  while (size < std::min(thunks.size(), kMaxLanes) && thunks[size].may_overlap &&
         std::ranges::none_of(thunks[size].predecessors, is_in_wave)) {
    ++size;
  }
  return size;
}

/// A trial starts again when a member's shapes change.
Trial& bind_all(std::span<const Thunk> wave, Frame& frame) {
  Trial& trial = frame.trials[wave[0].id];
  trial.members.resize(wave.size());
  for (size_t i = 0; i < wave.size(); ++i) {
    const Prepared* prepared = with_location(wave[i].location, [&] {
      if (frame.limits.is_interrupted()) frame.limits.stop();
      return &bind_kernel(wave[i], frame, frame.lanes[i]);
    });
    if (std::exchange(trial.members[i], prepared) != prepared) trial = {std::move(trial.members)};
  }
  return trial;
}

void launch_all(std::span<const Thunk> wave, const Trial& trial, bool overlaps, Frame& frame) {
  struct Outcome {
    Clock::time_point start, end;
    std::exception_ptr error;
  };
  std::array<Outcome, kMaxLanes> outcomes;
  const auto launch = [&](int64_t /*worker*/, int64_t i) {
    if (frame.observer) outcomes[i].start = Clock::now();
    try {
      with_location(wave[i].location, [&] { launch_kernel(*trial.members[i], frame.lanes[i]); });
    } catch (...) {
      outcomes[i].error = std::current_exception();
    }
    if (frame.observer) outcomes[i].end = Clock::now();
  };
  if (overlaps) {
    share_tasks(std::ssize(wave), ThreadLimit::current(), launch);
  } else {
    for (int64_t i = 0; i < std::ssize(wave); ++i) launch(0, i);
  }
  // In order, so that the error is the same either way.
  for (size_t i = 0; i < wave.size(); ++i) {
    if (outcomes[i].error) std::rethrow_exception(outcomes[i].error);
    if (frame.observer) (*frame.observer)(wave[i], outcomes[i].start, outcomes[i].end, trial.members[i]);
  }
}

}  // namespace

// Whether overlapping pays depends on the shapes and the machine, so both ways are timed. The answers are the same.
size_t run_wave(std::span<const Thunk> thunks, Frame& frame) {
  const std::span wave = thunks.first(wave_size(thunks));
  Trial& trial = bind_all(wave, frame);
  const bool is_decided = trial.runs >= 2 * kTimedRuns;
  const bool may_overlap = wave.size() > 1 && ThreadLimit::current() > 1 && trial.in_turn > kMinTime &&
                           (!frame.limits.deadline || trial.in_turn < kMaxTimeUnderDeadline);
  const bool overlaps = may_overlap && (is_decided ? trial.side_by_side < trial.in_turn : trial.runs >= kTimedRuns);

  const auto start = is_decided ? Clock::time_point() : Clock::now();
  launch_all(wave, trial, overlaps, frame);
  if (!is_decided) {
    Clock::duration& best = overlaps ? trial.side_by_side : trial.in_turn;
    best = std::min(best, Clock::now() - start);
    ++trial.runs;
  }
  return wave.size();
}

}  // namespace pirogue::runtime
