#pragma once

#include "executor/executable.h"
#include "support/files.h"

namespace pirogue::cli {

inline double milliseconds(Clock::duration time) { return std::chrono::duration<double, std::milli>(time).count(); }

/// Collects the time of each instruction over some calls.
class Profile {
 public:
  struct Row {
    std::string kernel, origin, type;
    /// For each call, on average. A branch or a loop includes what is in it.
    double ms, runs;
    /// By its `Work`.
    double gflops, gbps;
  };

  struct KernelTotal {
    std::string kernel;
    /// As in a `Row`, but a branch or a loop has only the time that no instruction in it has.
    double ms = 0, runs = 0;
  };

  /// For one more call.
  Observer observe_call();

  /// In the order in which the instructions first ended.
  std::vector<Row> rows() const;
  /// Largest first.
  std::vector<KernelTotal> by_kernel() const;
  /// In the Trace Event format, which Perfetto opens.
  void write_trace(const Path& path) const;

 private:
  struct Event {
    const Operation* op;
    Clock::time_point start, end;
  };
  struct Total {
    const Operation* op;
    Clock::duration time{};
    int64_t runs = 0;
    Work work;
  };

  int64_t calls_ = 0;
  std::vector<Total> totals_;
  std::unordered_map<const Operation*, size_t> total_of_;
  std::vector<Event> events_;
};

}  // namespace pirogue::cli
