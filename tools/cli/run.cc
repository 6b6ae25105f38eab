#include <algorithm>

#include "kernels/ranks.h"
#include "support/process.h"
#include "support/signals.h"
#include "tools/api/compiled.h"
#include "tools/cli/calls.h"
#include "tools/cli/commands.h"
#include "tools/cli/destination.h"
#include "tools/cli/progress.h"
#include "tools/cli/summary.h"
#include "translator/arrays/npz.h"

namespace pirogue::cli {
namespace {

/// Without the sequence offsets that `Model::run` leaves empty, since they do not describe their tensor.
arrays::NamedArrays named(const std::vector<Port>& ports, const std::vector<Tensor>& outputs) {
  arrays::NamedArrays kept;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = ports[i].name;
    if (!name.ends_with(kOffsetsSuffix) || outputs[i].size() > 0) kept.emplace_back(name, outputs[i]);
  }
  return kept;
}

/// A step's outputs with those that `--carry` names, in the model's order. The caches that the session paired by itself
/// are left out, since each holds all the steps before it.
arrays::NamedArrays named(const Session& session, const std::vector<Carry>& carries, const std::vector<Tensor>& step) {
  const arrays::NamedArrays given = named(session.outputs(), step);
  NamedTensors all(given.begin(), given.end());
  for (const auto& [output, input] : carries) all.emplace(output, session.state({input}).at(input));
  arrays::NamedArrays ordered;
  for (const Port& port : session.model().outputs()) {
    if (all.contains(port.name)) ordered.emplace_back(port.name, all.at(port.name));
  }
  return ordered;
}

/// Fails early, since a run may take hours.
void check_saved_state(const Arguments& arguments) {
  if (arguments.saved_state.empty()) return;
  if (!arguments.saved_state.ends_with(".npz") || names_folder(arguments.saved_state)) {
    throw UsageError("--save-state takes a .npz file");
  }
  const AtomicFile trial(arguments.saved_state);
}

void save_state(const NamedTensors& state, const std::string& path) {
  arrays::write_npz(path, {state.begin(), state.end()});
}

void require_same_count(Ranks& ranks, size_t count) {
  const Ints counts = ranks.gather(static_cast<int64_t>(count));
  const auto [fewest, most] = std::ranges::minmax_element(counts);
  if (*fewest == *most) return;
  fail("rank {} would run out of inputs: it has {} calls to make, and rank {} has {}", fewest - counts.begin(), *fewest,
       most - counts.begin(), *most);
}

}  // namespace

void make_calls(const Arguments& arguments, Ranks* ranks) {
  // Input files may have ever new sizes.
  map_large_allocations();
  check_saved_state(arguments);
  const Model model = load_model(arguments);
  const Calls calls(arguments, all_inputs(model));
  const size_t count = calls.size() * arguments.epochs;
  const auto destination = arguments.output.empty() ? std::nullopt : std::optional(Destination(arguments, calls));
  const Labels labels = arguments.labels.empty() ? calls.labels() : read_labels(arguments.labels);
  if (ranks) require_same_count(*ranks, count);
  // The files of a call count against the model's memory limit.
  const BudgetScope counted(model.compiled().budget);
  const std::optional<Session> session = session_for(model, arguments);
  const bool prints = !ranks || ranks->rank() == 0;
  Progress progress(count);
  for (size_t call = 0; call < count; ++call) {
    NamedTensors inputs = calls.read(call % calls.size());
    if (session && call >= calls.size()) drop_carried(inputs, *session);
    arrays::NamedArrays outputs;
    calls.about(call % calls.size(), [&] {
      const InterruptCatcher catcher;
      Limits limits = {arguments.limits.max_trips, &InterruptCatcher::flag()};
      if (arguments.timeout) limits.deadline = deadline_in(*arguments.timeout);
      outputs = session ? named(*session, arguments.carries, session->run(inputs, limits))
                        : named(model.outputs(), model.run(inputs, limits));
    });
    end_if_interrupted();
    const bool is_due = call + 1 == count || (arguments.save_every > 0 && (call + 1) % arguments.save_every == 0);
    if (is_due && !arguments.saved_state.empty()) {
      save_state(session ? session->state() : model.state(), arguments.saved_state);
    }
    if (destination) destination->write(call, outputs);
    if (!prints) continue;
    if (!destination && !outputs.empty()) {
      progress.erase();
      const Path& subject = calls.subject(call % calls.size());
      if (count > 1) fmt::print("{}\n", subject.empty() ? fmt::format("call {}", call) : subject.string());
      if (!print_summary(outputs, labels, calls.channels().has_value()) && !arguments.labels.empty()) {
        fail("{} has {} labels, and no output has a score for each", arguments.labels, labels.names.size());
      }
    }
    progress.end_call(outputs);
  }
}

void run(const Arguments& arguments) { make_calls(arguments, nullptr); }

}  // namespace pirogue::cli
