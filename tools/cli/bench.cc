#include <algorithm>
#include <numeric>

#include "support/process.h"
#include "support/tally.h"
#include "support/text.h"
#include "tools/api/compiled.h"
#include "tools/cli/calls.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/profile.h"

namespace pirogue::cli {
namespace {

constexpr size_t kMinWarmCalls = 3;
constexpr size_t kMaxProfiledCalls = 50;

/// Zeros in the shapes that the model declares, with a batch of one.
NamedTensors default_inputs(const Program& program, const std::vector<Port>& needed) {
  NamedTensors inputs;
  for (const Value* input : program.inputs()) {
    if (std::ranges::count(needed, input->name(), &Port::name) == 0) continue;
    std::optional<Shape> shape =
        input->type().static_shape() ? input->type().static_shape() : program.declared_shape(input->index());
    if (shape && !shape->empty() && shape->front() < 0) shape->front() = 1;
    if (!shape || std::ranges::any_of(*shape, [](int64_t size) { return size < 0; })) {
      fail("the model leaves the shape of input {0} open; give one, as in {1}=FILE.npy", quote(input->name()),
           input->name());
    }
    const Tensor& zeros = inputs[input->name()] = Tensor(input->dtype(), *shape);
    std::fill_n(zeros.data(), zeros.byte_size(), std::byte());
  }
  return inputs;
}

class Benchmark {
 public:
  Benchmark(const Model& model, const Calls& calls, const Arguments& arguments)
      : model_(model), session_(session_for(model, arguments)), calls_(calls), arguments_(arguments) {}

  void measure() {
    const bool is_profiled = arguments_.profile || !arguments_.trace.empty();
    const std::vector<Port>& needed = session_ ? session_->inputs() : model_.inputs();
    NamedTensors inputs =
        arguments_.inputs.empty() ? default_inputs(model_.compiled().program(), needed) : calls_.read(0);
    first_ms_ = time_call(0, inputs, false);
    for (size_t call = 1; call < calls_.size(); ++call) {
      inputs = calls_.read(call);
      times_.push_back(time_call(call, inputs, is_profiled));
    }
    if (calls_.size() > 1) return;
    if (session_) drop_carried(inputs, *session_);
    const auto start = Clock::now();
    while (times_.size() < kMinWarmCalls || milliseconds(Clock::now() - start) < arguments_.seconds * 1e3) {
      times_.push_back(time_call(0, inputs, false));
    }
    // Apart from the timed calls, which the clock reads would slow.
    for (size_t i = 0; is_profiled && i < std::min(times_.size(), kMaxProfiledCalls); ++i) time_call(0, inputs, true);
  }

  Json figures(double load_ms) {
    std::ranges::sort(times_);
    const double mean = std::reduce(times_.begin(), times_.end()) / static_cast<double>(times_.size());
    return {{"load_ms", load_ms},
            {"first_ms", first_ms_},
            {"call_ms", calls_.size() > 1 ? mean : times_[times_.size() / 2]},
            {"best_ms", times_.front()},
            {"calls", times_.size()},
            {"peak_rss_mb", static_cast<double>(peak_resident_bytes()) / (1 << 20)}};
  }

  const Profile& profile() const { return profile_; }

 private:
  double time_call(size_t call, const NamedTensors& inputs, bool is_profiled) {
    const Observer observer = is_profiled ? profile_.observe_call() : Observer();
    Clock::duration time{};
    calls_.about(call, [&] {
      const auto start = Clock::now();
      is_profiled ? model_.compiled().executables().run(inputs, observer, arguments_.limits, nullptr, nullptr)
      : session_  ? session_->run(inputs, arguments_.limits)
                  : model_.run(inputs, arguments_.limits);
      time = Clock::now() - start;
    });
    return milliseconds(time);
  }

  const Model& model_;
  std::optional<Session> session_;
  const Calls& calls_;
  const Arguments& arguments_;
  double first_ms_ = 0;
  Floats times_;
  Profile profile_;
};

void print_profile(const Profile& profile) {
  const std::vector<Profile::KernelTotal> totals = profile.by_kernel();
  double whole = 0;
  for (const Profile::KernelTotal& total : totals) whole += total.ms;
  fmt::print("{:>9} {:>6} {:>6}  {}\n", "ms", "runs", "%", "totals by kernel");
  for (const auto& [kernel, ms, runs] : totals) {
    fmt::print("{:9.4f} {:6g} {:6.1f}  {}\n", ms, runs, whole > 0 ? 100 * ms / whole : 0, kernel);
  }
  fmt::print("\n{:>9} {:>6} {:>7} {:>6}  {:<48} {}\n", "ms", "runs", "GFLOP/s", "GB/s", "kernel", "from");
  for (const Profile::Row& row : profile.rows()) {
    fmt::print("{:9.4f} {:6g} {:7.1f} {:6.1f}  {:<48} {}\n", row.ms, row.runs, row.gflops, row.gbps, row.kernel,
               row.origin);
  }
}

void add_profile(Json& figures, const Profile& profile) {
  for (const auto& [kernel, ms, runs] : profile.by_kernel()) {
    figures["kernels"].push_back({{"kernel", kernel}, {"ms", ms}, {"runs", runs}});
  }
  for (const auto& [kernel, origin, type, ms, runs, gflops, gbps] : profile.rows()) {
    figures["profile"].push_back({{"kernel", kernel},
                                  {"origin", origin},
                                  {"type", type},
                                  {"ms", ms},
                                  {"runs", runs},
                                  {"gflops", gflops},
                                  {"gbps", gbps}});
  }
}

void print_figures(const Json& figures, bool is_one_shape) {
  const auto number = [&](const char* key) { return figures.at(key).get<double>(); };
  fmt::print("load        {:9.3f} ms\nfirst call  {:9.3f} ms\n", number("load_ms"), number("first_ms"));
  fmt::print("call        {:9.3f} ms, the {} of {}\n", number("call_ms"), is_one_shape ? "median" : "mean",
             number("calls"));
  fmt::print("peak memory {:9.1f} MB\n", number("peak_rss_mb"));
  for (const auto& [event, count] : tallies()) fmt::print("{:>21}  {}\n", count, event);
}

}  // namespace

void bench(const Arguments& arguments) {
  const auto start = Clock::now();
  const Model model = load_model(arguments);
  const double load_ms = milliseconds(Clock::now() - start);

  const Calls calls(arguments, all_inputs(model));
  const BudgetScope counted(model.compiled().budget);
  Benchmark benchmark(model, calls, arguments);
  benchmark.measure();
  Json figures = benchmark.figures(load_ms);
  if (!arguments.trace.empty()) benchmark.profile().write_trace(arguments.trace);
  if (arguments.profile) {
    arguments.json ? add_profile(figures, benchmark.profile()) : print_profile(benchmark.profile());
  }
  if (!arguments.json) return print_figures(figures, calls.size() == 1);
  if (const auto counts = tallies(); !counts.empty()) figures["device"] = counts;
  fmt::print("{}\n", text_of(figures));
}

}  // namespace pirogue::cli
