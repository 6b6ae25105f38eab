#pragma once

#include "tools/compiled_file/compiled_file.h"
#include "tools/executables.h"

namespace pirogue::compiled_file {

/// A build that is ready to run, with the ops and the kernels that any compiled file may use.
class LoadedBuild {
 public:
  LoadedBuild(Build build, int threads);

  const Executables& executables() const { return *executables_; }
  /// By their keys in the program's text.
  const std::map<std::string, Weight>& weights() const { return weights_; }

 private:
  KernelRegistry registry_;
  Context context_;
  MachineCode code_;
  std::map<std::string, Weight> weights_;
  /// Always present.
  std::optional<Executables> executables_;
};

}  // namespace pirogue::compiled_file
