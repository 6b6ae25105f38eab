#pragma once

#include "tools/cli/commands.h"

namespace pirogue::cli {

/// The calls that the INPUT arguments stand for: all `NAME=FILE.npy` together make one, and each `.npz` makes one.
/// With no arguments there is one call without inputs.
class Calls {
 public:
  explicit Calls(const Strings& arguments);

  size_t size() const { return calls_.size(); }
  /// Reads the files of one call. NumPy has no bf16, so uint16 stands for it where `ports` have that dtype.
  NamedTensors read(size_t index, const std::vector<Port>& ports) const;
  /// Runs `body`, and names the call's files in any error.
  void about(size_t index, const std::function<void()>& body) const;

 private:
  std::vector<Strings> calls_;
};

/// Absent unless the arguments ask for one.
std::optional<Session> session_for(const Model& model, const Arguments& arguments);
/// For a call that is made again. What it gave for a carried input was only the first value.
void drop_carried(NamedTensors& inputs, const Session& session);

/// Its inputs, and its optional inputs.
std::vector<Port> all_inputs(const Model& model);

}  // namespace pirogue::cli
