#pragma once

#include "executor/executable.h"

namespace pirogue {

/// What runs a model's calls: its usual executable, and in a subclass others for unusual calls.
class Executables {
 public:
  explicit Executables(Executable usual) : usual_(std::move(usual)) {}
  Executables(const Executables&) = delete;
  Executables& operator=(const Executables&) = delete;
  virtual ~Executables() = default;

  const Executable& usual() const { return usual_; }

  /// These are as `Executable`'s.
  virtual std::vector<Tensor> run(const NamedTensors& inputs, const Observer& observer, const Limits& limits,
                                  runtime::SessionCall* session, const DeviceCall* device_call) const;
  virtual NamedTensors state() const;
  virtual void set_state(const NamedTensors& values) const;
  virtual runtime::State copy_state() const;
  virtual void trim() const;

 private:
  Executable usual_;
};

}  // namespace pirogue
