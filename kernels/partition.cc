#include "kernels/partition.h"

#include <numeric>

namespace pirogue {
namespace {

/// Enough tasks for a thread to steal from one that is behind, and large enough to hide the cost of taking one.
constexpr int64_t kTasksPerThread = 8, kMinWorkPerTask = 8 * kWorkPerThread;
/// With so many tasks for each thread, one more or less does not matter.
constexpr int64_t kEvenTasksPerThread = 6;
/// The load imbalance that is accepted in order to split the preferred operand.
constexpr double kWorthOfLocality = 1.1;

/// The time that `count` units take on `ways` threads, over that of a perfect split.
double imbalance(int64_t count, int64_t ways) {
  return static_cast<double>(round_up(count, ways)) / static_cast<double>(count);
}

}  // namespace

Partition::Partition(const Workload& workload)
    : workload_(workload),
      tiles_(std::max<int64_t>(divide_up(workload.rows, workload.tile_rows), 1)),
      blocks_(divide_up(tiles_, std::max<int64_t>(workload.max_block_rows / workload.tile_rows, 1))) {
  const int64_t threads = threads_for(workload.work), panels = std::max<int64_t>(workload.panels, 1);
  const int64_t tasks = workload.batch * blocks_;
  const bool is_even = workload.packs_in_each_task && (tasks % threads == 0 || tasks >= kEvenTasksPerThread * threads);
  // Into how many parts each item of the batch is split.
  const int64_t ways = is_even ? 1 : threads / std::gcd(threads, workload.batch);
  const double bias = workload.prefers_splitting_panels ? kWorthOfLocality : 1 / kWorthOfLocality;
  const bool splits_panels = imbalance(panels, ways) <= imbalance(tiles_, ways) * bias;
  panel_parts_ = splits_panels ? std::min(ways, panels) : 1;
  if (!splits_panels) blocks_ = std::min(round_up(blocks_, ways), tiles_);

  const int64_t parts = std::max<int64_t>(workload.batch, 1) * blocks_ * panel_parts_;
  workers_ = std::min(threads, parts);
  const int64_t wanted_tasks = workers_ == 1 || workload.packs_in_each_task
                                   ? 1
                                   : std::min(workload.work / kMinWorkPerTask, kTasksPerThread * workers_);
  groups_per_part_ = std::clamp<int64_t>(wanted_tasks / parts, 1, panels / panel_parts_);
}

Partition::Task Partition::task(int64_t index) const {
  const int64_t block = index / groups_per_part_ % blocks_, part = index / groups_per_part_ / blocks_;
  const int64_t group = part % panel_parts_ * groups_per_part_ + index % groups_per_part_;
  const auto first_row = [&](int64_t i) {
    return std::min(divide_up(tiles_ * i, blocks_) * workload_.tile_rows, workload_.rows);
  };
  const auto first_panel = [&](int64_t i) { return divide_up(workload_.panels * i, panel_parts_ * groups_per_part_); };
  return {.item = part / panel_parts_,
          .rows = {first_row(block), first_row(block + 1)},
          .panels = {first_panel(group), first_panel(group + 1)}};
}

}  // namespace pirogue
