#pragma once

#include <unordered_set>

#include "kernels/registry.h"

namespace pirogue {

/// Which ops of a program belong on the registry's device, before their kernels are chosen.
///
/// A value is *device-resident* if it is a large input or constant, is made by repeating something, or is computed from
/// such a value. The rest are shapes, counters and flags, which stay on the host. But a loop with a resident value in
/// it, or a branch on one, goes to the device whole, with its counters, if it then has no need of the host while it
/// runs and the device can run control flow.
class Placement {
 public:
  /// The device's kernel for an op, or null.
  using KernelOf = std::function<const KernelDef*(Operation&)>;

  /// With no device, everything is on the host.
  Placement() = default;
  Placement(const Program& program, const KernelOf& kernel_of, bool device_runs_flow);

  /// Whether `op` reads or gives a resident value, in its regions too.
  bool is_on_device(const Operation& op) const { return device_ops_.contains(&op); }
  bool is_device_flow(const Operation& op) const { return device_flow_.contains(&op); }

 private:
  std::unordered_set<const Operation*> device_ops_, device_flow_;
};

}  // namespace pirogue
