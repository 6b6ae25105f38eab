#include "support/control_group.h"

#include <sys/sysinfo.h>

#include <algorithm>
#include <fstream>
#include <vector>

namespace pirogue {
namespace {

/// The folders of each group that limits this process. In a container, only the outermost may exist.
std::vector<Path> groups_of(const Path& root, const std::string& controller) {
  std::vector<Path> folders;
  std::ifstream lines(root / "proc/self/cgroup");
  // Version 2 lists no controllers, and version 1 has a folder for each.
  for (std::string number, controllers, group;
       std::getline(lines, number, ':') && std::getline(lines, controllers, ':') && std::getline(lines, group);) {
    if (!controllers.empty() && (',' + controllers + ',').find(',' + controller + ',') == std::string::npos) continue;
    folders.push_back(root / "sys/fs/cgroup" / (controllers.empty() ? "" : controller));
    for (const Path& part : Path(group).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

}  // namespace

std::optional<double> cpu_quota(const Path& root) {
  std::optional<double> least;
  for (const Path& group : groups_of(root, "cpu")) {
    double quota = 0, period = 0;
    // Version 2 keeps both numbers in one file, with "max" for no limit; version 1 has two, with -1.
    if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
      std::ifstream(group / "cpu.cfs_quota_us") >> quota;
      std::ifstream(group / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0 && (!least || quota / period < *least)) least = quota / period;
  }
  return least;
}

std::optional<size_t> memory_quota(const Path& root) {
  std::optional<size_t> least;
  for (const Path& group : groups_of(root, "memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      if (size_t bytes = 0; std::ifstream(group / file) >> bytes && (!least || bytes < *least)) least = bytes;
    }
  }
  return least;
}

std::shared_ptr<MemoryBudget> budget_of(size_t bytes) {
  if (bytes > 0) return std::make_shared<MemoryBudget>(bytes);
  struct sysinfo machine = {};
  sysinfo(&machine);
  const size_t installed = (machine.totalram + machine.totalswap) * machine.mem_unit;
  return std::make_shared<MemoryBudget>(std::min(installed, memory_quota().value_or(installed)));
}

}  // namespace pirogue
