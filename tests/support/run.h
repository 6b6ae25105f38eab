#pragma once

#include <string_view>
#include <vector>

#include "executor/executable.h"
#include "tests/support/engines.h"

namespace pirogue::test {

Executable compile(std::string_view text, const Strings& backends = kCpuBackends, const CompileOptions& options = {});
/// The oracle: each op by itself on `reference`, with no optimisation.
Executable compile_plainly(std::string_view text);

inline std::vector<Tensor> run_text(std::string_view text, const NamedTensors& inputs,
                                    const Strings& backends = kCpuBackends, const CompileOptions& options = {}) {
  return compile(text, backends, options).run(inputs);
}

}  // namespace pirogue::test
