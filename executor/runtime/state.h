#pragma once

#include "executor/passes/bufferize.h"
#include "executor/runtime/buffer.h"
#include "kernels/device.h"

namespace pirogue {

/// The variables of a program, in memory that all its frames share. It is for one thread at a time.
class State {
 public:
  /// `device` may be null.
  State(const Program& program, const MemoryPlan& plan, const Device* device);

  bool empty() const { return variables_.empty(); }
  bool has(const std::string& name) const { return variables_.contains(name); }
  /// Where the result of a `cf.state` lies.
  Slot slot_of(const Operation& variable) const;
  /// Gives a new frame the buffers that are the variables' own.
  void share_with(std::vector<Buffer>& buffers) const;

  NamedTensors read() const;
  /// Checks all before it writes any.
  void write(const NamedTensors& values);

 private:
  struct Variable {
    /// Its elements are on the device, if the variable is.
    Tensor tensor;
    bool is_on_device;
    size_t buffer;
  };

  /// Null without a device.
  std::unique_ptr<Stream> open_stream() const;

  const Device* device_;
  std::map<std::string, Variable> variables_;
  std::vector<std::shared_ptr<std::byte>> memory_;
};

}  // namespace pirogue
