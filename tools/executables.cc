#include "tools/executables.h"

#include "executor/runtime/state.h"

namespace pirogue {

std::vector<Tensor> Executables::run(const NamedTensors& inputs, const Observer& observer, const Limits& limits,
                                     runtime::SessionCall* session, const DeviceCall* device_call) const {
  return usual_.run(inputs, observer, limits, session, device_call);
}

NamedTensors Executables::state() const { return usual_.state(); }
void Executables::set_state(const NamedTensors& values) const { usual_.set_state(values); }
runtime::State Executables::copy_state() const { return usual_.copy_state(); }
void Executables::trim() const { usual_.trim(); }

}  // namespace pirogue
