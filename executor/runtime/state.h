#pragma once

#include <map>

#include "executor/runtime/frame.h"

namespace pirogue::runtime {

/// The variables of a model or a session, in memory that every call shares. It is for one thread at a time.
class State {
 public:
  /// `device` may be null. A variable without a first value has no memory until it borrows some.
  State(const std::vector<Global>& variables, const Device* device);

  bool empty() const { return variables_.empty(); }
  bool has(const std::string& name) const { return variables_.contains(name); }
  /// With memory of its own.
  State copy() const;
  /// Has these variables live in the caller's tensors, which a call then changes in place. None may overlap another, or
  /// an input.
  void borrow(const NamedTensors& tensors);
  /// Points a frame's slots and buffers at the variables, which are those of its plan.
  void share_with(Frame& frame) const;
  /// For a call that failed half way through changing it. It then cannot be read or run on.
  void mark_corrupt() { is_corrupt_ = true; }
  void check_not_corrupt() const;
  void check_has_memory() const;

  NamedTensors read() const;
  /// Checks all before it writes any.
  void write(const NamedTensors& values);

 private:
  struct Variable {
    /// Its elements are on the device, if the variable is.
    Tensor tensor;
    bool is_on_device;
    ValueRef value;
  };

  /// Fails unless there is one of that name, with the type of `value`.
  Variable& variable_for(const std::string& name, const Tensor& value);
  /// Null without a device.
  std::unique_ptr<Stream> open_stream() const;

  const Device* device_;
  std::map<std::string, Variable> variables_;
  bool is_corrupt_ = false;
};

}  // namespace pirogue::runtime
