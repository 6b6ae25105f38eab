#pragma once

#include "tools/cli/commands.h"
#include "tools/variants.h"

namespace pirogue::cli {

/// The calls that the INPUT arguments stand for: all `NAME=FILE.npy` together make one, and each `.npz` makes one.
/// With no arguments there is one call without inputs.
class Calls {
 public:
  explicit Calls(const Strings& arguments);

  size_t size() const { return calls_.size(); }
  /// Reads the files of one call.
  NamedTensors read(size_t index, const CallForms& forms) const;
  /// Runs `body`, and names the call's files in any error.
  void about(size_t index, const std::function<void()>& body) const;

 private:
  std::vector<Strings> calls_;
};

/// Reads and compiles the model. It is read again for a call of another form.
Variants load_variants(Engine& engine, const Options& options);

}  // namespace pirogue::cli
