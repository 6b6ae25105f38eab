#include "tools/cli/profile.h"

#include <algorithm>
#include <map>

#include "dialects/kernel/kernel.h"
#include "dialects/kernel/ops.h"
#include "executor/analysis/timeline.h"
#include "support/text.h"
#include "tools/cli/json.h"

namespace pirogue::cli {
namespace {

/// A trace keeps the first events only, so that a long loop cannot exhaust memory.
constexpr size_t kMaxEvents = 200'000;

std::string kernel_of(const Operation& op) {
  if (op.is(kernel::kCallOp)) return kernel::describe_choice(op);
  const std::string backend = op.has_attr(kBackendAttr) ? op.attr(kBackendAttr) : "";
  return backend.empty() ? op.name() : fmt::format("{} ({} if small)", op.name(), backend);
}

std::string kernel_of(const Operation& op, const Work& work) {
  return kernel_of(op) + (work.is_fallback ? " (declined)" : "");
}

std::string types_of(const Operation& op) {
  return join(op.results(), [](const Value* result) { return result->type().str(); });
}

}  // namespace

Observer Profile::observe_call() {
  ++calls_;
  return [this](const Operation& op, Clock::time_point start, Clock::time_point end, const Work& work) {
    const auto [entry, is_new] = total_of_.try_emplace(&op, totals_.size());
    if (is_new) totals_.push_back({&op});
    totals_[entry->second].time += end - start;
    totals_[entry->second].work.operations += work.operations;
    totals_[entry->second].work.bytes += work.bytes;
    totals_[entry->second].work.is_fallback |= work.is_fallback;
    ++totals_[entry->second].runs;
    if (events_.size() < kMaxEvents) events_.push_back({&op, start, end});
  };
}

std::vector<Profile::Row> Profile::rows() const {
  std::vector<Row> rows;
  const auto calls = static_cast<double>(calls_);
  for (const auto& [op, time, runs, work] : totals_) {
    const double nanoseconds = std::max(milliseconds(time) * 1e6, 1.0);
    rows.push_back({kernel_of(*op, work), op->describe(), types_of(*op), milliseconds(time) / calls,
                    static_cast<double>(runs) / calls, work.operations / nanoseconds, work.bytes / nanoseconds});
  }
  return rows;
}

std::vector<Profile::KernelTotal> Profile::by_kernel() const {
  std::map<std::string, KernelTotal> sums;
  const auto calls = static_cast<double>(calls_);
  for (const auto& [op, time, runs, work] : totals_) {
    KernelTotal& sum = sums[kernel_of(*op, work)];
    sum.ms += milliseconds(time) / calls;
    sum.runs += static_cast<double>(runs) / calls;
    if (total_of_.contains(op->parent())) sums[kernel_of(*op->parent())].ms -= milliseconds(time) / calls;
  }
  std::vector<KernelTotal> totals;
  // Instructions that run side by side add up to more than the region around them.
  for (const auto& [kernel, sum] : sums) totals.push_back({kernel, std::max(sum.ms, 0.0), sum.runs});
  std::ranges::stable_sort(totals, std::greater(), &KernelTotal::ms);
  return totals;
}

void Profile::write_trace(const Path& path) const {
  const auto origin = events_.empty() ? Clock::time_point() : std::ranges::min(events_, {}, &Event::start).start;
  Json events = Json::array();
  for (const auto& [op, start, end] : events_) {
    events.push_back({{"name", kernel_of(*op)},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", 1 + lane_of(*op)},
                      {"ts", milliseconds(start - origin) * 1e3},
                      {"dur", milliseconds(end - start) * 1e3},
                      {"args", {{"origin", op->describe()}, {"type", types_of(*op)}}}});
  }
  AtomicFile file(path);
  file.write(text_of({{"traceEvents", std::move(events)}}, -1));
  file.commit();
}

}  // namespace pirogue::cli
