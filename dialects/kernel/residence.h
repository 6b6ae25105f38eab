#pragma once

#include <unordered_map>
#include <unordered_set>

#include "pir/operation.h"

namespace pirogue::kernel {

/// Whether a call's kernel runs on a device, or a branch or a loop is run by one.
bool runs_on_device(const Operation& op);

/// The ways by which a tensor is handed on unchanged: views, copies, lists, carries and the results of branches.
/// What has a property hands it on along them, and a list shares it with every list that it comes from.
class Spread {
 public:
  explicit Spread(Block& body);

  void connect(const Value* from, const Value* to);
  /// Marks `value`, and all that it reaches.
  void mark(const Value* value);
  /// The same for the results of `op`, and the arguments of its regions.
  void mark_values_of(const Operation& op);
  bool has(const Value* value) const { return marked_.contains(value); }

 private:
  void connect_through(const Operation& op);

  std::unordered_map<const Value*, std::vector<const Value*>> next_;
  std::unordered_set<const Value*> marked_;
};

/// The values that lie in a device's memory. For a list, its items do.
Spread values_on_device(Block& body);

}  // namespace pirogue::kernel
