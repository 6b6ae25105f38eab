#pragma once

#include <optional>
#include <unordered_map>

#include "dialects/kernel/residence.h"
#include "pir/program.h"

namespace pirogue {

/// Bufferization: which buffer holds each value of a program in which copies have been inserted. Values whose lifetimes
/// do not overlap share a buffer, which grows at run time to the largest of them. So one plan serves every shape. A
/// buffer is on the host or on the device for good.
///
/// A view, an in-place result, and a loop's initial value, argument and result each stay in the buffer that they
/// come from. So does a carry's next value, unless the old one is still being read. Any other yield swaps its
/// operands' memory with that of the results, and moves no data.
///
/// A state variable has a buffer to itself, in which its next value is computed where that can be done.
class BufferAssignment {
 public:
  explicit BufferAssignment(const Program& program);

  size_t buffer_count() const { return is_on_device_.size(); }
  bool is_on_device(size_t buffer) const { return is_on_device_[buffer]; }
  bool is_on_device(const Value* value) const { return on_device_.has(value); }
  /// Nothing for inputs and constants, and views of them.
  std::optional<size_t> buffer_of(const Value* value) const;

  /// Writes it into the attribute `buffers` of each op that has one, for people to read.
  void annotate(Program& program) const;

 private:
  std::unordered_map<const Value*, size_t> buffers_;
  kernel::Spread on_device_;
  std::vector<bool> is_on_device_;
};

}  // namespace pirogue
