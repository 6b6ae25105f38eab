#pragma once

#include <optional>
#include <unordered_map>

#include "pir/program.h"

namespace pirogue {

/// The values that may have room to grow, and so may not be dense: the results of `kernel.append`, the inputs that one
/// extends, and the carries and results of branches that those are handed to.
class GrowingAxes {
 public:
  explicit GrowingAxes(const Program& program);

  bool may_have_room(const Value* value) const { return axes_.contains(value); }
  /// Absent too if the axis depends on the path taken.
  std::optional<int64_t> axis_of(const Value* value) const;

 private:
  void mark(const Value* value, std::optional<int64_t> axis);

  std::unordered_map<const Value*, std::optional<int64_t>> axes_;
};

/// The carries and results of branches that `use` hands its value to, or the copy that it makes.
Values receivers_of(const Use& use);

}  // namespace pirogue
