#pragma once

#include <map>

#include "kernels/kernel.h"
#include "pir/program.h"

namespace pirogue {

/// What the shapes of a call's inputs say about those of its kernels, before any has run.
class LikelyShapes {
 public:
  LikelyShapes(const Program& program, const NamedTensors& inputs);

  /// Empty if `call` may not run, or a size depends on data. With `guesses`, one such size of a tensor is taken to be
  /// large. It may fail as inference does.
  std::optional<Signature> signature_for(const Operation& call, const Site& site, bool guesses) const;

 private:
  std::map<std::string, int64_t> symbols_;
};

}  // namespace pirogue
