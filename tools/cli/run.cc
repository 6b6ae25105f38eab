#include <algorithm>
#include <numeric>

#include "executor/runtime/offsets.h"
#include "support/process.h"
#include "support/signals.h"
#include "support/text.h"
#include "support/threads.h"
#include "tools/cli/calls.h"
#include "tools/cli/commands.h"
#include "tools/cli/progress.h"
#include "tools/shared_state.h"
#include "translator/arrays/npz.h"

namespace pirogue::cli {
namespace {

std::string summary_of(const Tensor& tensor) {
  constexpr int64_t kMaxShown = 8;
  const Floats values = tensor.floats();
  if (tensor.size() <= kMaxShown && !is_float(tensor.dtype())) return bracketed(tensor.ints());
  if (tensor.size() <= kMaxShown) {
    return "[" + join(values, [](double value) { return fmt::format("{:g}", value); }) + "]";
  }
  const auto [least, most] = std::ranges::minmax(values);
  return fmt::format("min {:g}, mean {:g}, max {:g}", least,
                     std::reduce(values.begin(), values.end()) / static_cast<double>(values.size()), most);
}

arrays::NamedArrays named(const Program& program, const std::vector<Tensor>& outputs) {
  arrays::NamedArrays kept;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!are_stale_offsets(program, outputs, i)) kept.emplace_back(program.output_names()[i], outputs[i]);
  }
  return kept;
}

bool names_folder(const std::string& output) {
  std::error_code ignored;
  return output.ends_with('/') || std::filesystem::is_directory(output, ignored);
}

Path file_for_call(const std::string& output, size_t call) {
  if (!names_folder(output)) return output;
  std::error_code error;
  std::filesystem::create_directories(output, error);
  if (error) fail("cannot make the folder {}: {}", output, error.message());
  return Path(output) / fmt::format("{}.npz", call);
}

/// Before the run, and not after hours of it.
void check_destinations(const Options& options, size_t call_count) {
  if (!options.output.empty() && !names_folder(options.output) &&
      (call_count > 1 || !options.output.ends_with(".npz"))) {
    throw UsageError("-o takes a .npz file for one call, or a folder that ends in / for any number");
  }
  if (options.saved_state.empty()) return;
  if (!options.saved_state.ends_with(".npz") || names_folder(options.saved_state)) {
    throw UsageError("--save-state takes a .npz file");
  }
  const AtomicFile trial(options.saved_state);
}

void save_state(const Variants& model, const std::string& path) {
  const NamedTensors state = model.state();
  arrays::write_npz(path, {state.begin(), state.end()});
}

constexpr std::string_view kRankMark = "{rank}";

void put_rank(std::string& path, int rank) {
  for (size_t at = path.find(kRankMark); at != std::string::npos; at = path.find(kRankMark)) {
    path.replace(at, kRankMark.size(), std::to_string(rank));
  }
}

/// What ranks would write to the same place, only rank 0 does.
Options for_rank(Options options, const Ranks& ranks) {
  if (ranks.rank() != 0) options.saved_state.clear();
  if (ranks.rank() != 0 && options.output.find(kRankMark) == std::string::npos) options.output.clear();
  put_rank(options.output, ranks.rank());
  for (std::string& input : options.inputs) put_rank(input, ranks.rank());
  if (options.compile.threads == 0) options.compile.threads = default_threads(ranks.threads());
  return options;
}

void require_same_count(Ranks& ranks, size_t count) {
  const Ints counts = ranks.gather(static_cast<int64_t>(count));
  const auto [fewest, most] = std::ranges::minmax_element(counts);
  if (*fewest == *most) return;
  fail("rank {} would run out of inputs: it has {} calls to make, and rank {} has {}", fewest - counts.begin(), *fewest,
       most - counts.begin(), *most);
}

/// `ranks` is null for a process that runs alone.
void make_calls(Engine& engine, const Options& options, Ranks* ranks) {
  const Calls calls(options.inputs);
  const size_t count = calls.size() * options.epochs;
  check_destinations(options, count);
  if (ranks) require_same_count(*ranks, count);
  const Variants model = load_variants(engine, options);
  if (ranks) share_state(*ranks, model.usual());
  const bool prints = !ranks || ranks->rank() == 0;
  Progress progress(count);
  for (size_t call = 0; call < count; ++call) {
    const NamedTensors inputs = calls.read(call % calls.size(), model.forms());
    arrays::NamedArrays outputs;
    calls.about(call % calls.size(), [&] {
      const InterruptCatcher catcher;
      Limits limits = {options.limits.max_trips, &InterruptCatcher::flag()};
      if (options.timeout) limits.deadline = deadline_in(*options.timeout);
      outputs = named(model.usual().program(), model.run(inputs, {}, limits));
    });
    end_if_interrupted();
    const bool is_due = call + 1 == count || (options.save_every > 0 && (call + 1) % options.save_every == 0);
    if (is_due && !options.saved_state.empty()) save_state(model, options.saved_state);
    if (prints) progress.end_call(outputs);
    if (!options.output.empty()) arrays::write_npz(file_for_call(options.output, call), outputs);
    if (!options.output.empty() || !prints) continue;
    if (count > 1 && !outputs.empty()) fmt::print("call {}\n", call);
    for (const auto& [name, tensor] : outputs) fmt::print("{}: {} {}\n", name, Type::of(tensor), summary_of(tensor));
  }
}

}  // namespace

void run(const Options& options) {
  // Input files may have ever new sizes.
  map_large_allocations();
  Engine engine(options.engine);
  check_pass_names(engine, options);
  if (!options.engine.data_parallel) return make_calls(engine, options, nullptr);
  Ranks& ranks = join_ranks();
  with_location(fmt::format("rank {}", ranks.rank()), [&] { make_calls(engine, for_rank(options, ranks), &ranks); });
}

}  // namespace pirogue::cli
