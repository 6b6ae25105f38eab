#pragma once

#include <unordered_set>

#include "kernels/registry.h"

namespace pirogue {

/// Which ops of a program belong on the registry's device, before their kernels are chosen.
///
/// A value is *bulk* if it is a large input or constant, is made by repeating something, or is computed from bulk.
/// The rest are shapes, counters and flags, which stay on the host. But a loop with bulk in it, or a branch on bulk,
/// goes to the device whole, with its counters, if it then has no need of the host while it runs and the device
/// can steer.
class Placement {
 public:
  /// The device's kernel for an op, or null.
  using KernelOf = std::function<const KernelDef*(Operation&)>;

  /// With no device, everything is on the host.
  Placement() = default;
  Placement(const Program& program, const KernelOf& kernel_of, bool device_steers);

  /// Whether `op` reads or gives bulk, in its regions too.
  bool handles_bulk(const Operation& op) const { return bulk_ops_.contains(&op); }
  bool is_steered_by_device(const Operation& op) const { return steered_.contains(&op); }

 private:
  std::unordered_set<const Operation*> bulk_ops_, steered_;
};

}  // namespace pirogue
