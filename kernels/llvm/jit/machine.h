#pragma once

#include <llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h>

#include "support/error.h"
#include "support/target.h"

namespace pirogue::jit {

inline void check(llvm::Error error) {
  if (error) fail("LLVM failed: {}", llvm::toString(std::move(error)));
}

template <class T>
T checked(llvm::Expected<T> result) {
  check(result.takeError());
  return std::forward<T>(*result);
}

/// LLVM's description of `target`. The code generator of an architecture is initialised when it is first asked for.
llvm::orc::JITTargetMachineBuilder machine_for(const CpuTarget& target);
/// The CPU whose timings the code is scheduled for, or nothing for that of `machine_for`.
std::string tune_cpu(const CpuTarget& target);

}  // namespace pirogue::jit
