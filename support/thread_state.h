#pragma once

namespace pirogue {

class BudgetScope;
class MachineCode;
struct CpuTarget;
struct Limits;

/// The scopes that are open on a thread. A worker runs a task with a copy of its caller's.
struct ThreadState {
  const Limits* limits = nullptr;
  const BudgetScope* budget = nullptr;
  /// Null for the host's.
  const CpuTarget* target = nullptr;
  const MachineCode* code = nullptr;
  int fork_guards = 0;
  /// Zero outside any `ThreadLimit`.
  int thread_limit = 0;
  /// The size of the host's OpenMP team inside a `HostThreadsScope`, and otherwise zero.
  int host_threads = 0;
  bool is_in_task = false;
};

extern constinit thread_local ThreadState thread_state;

}  // namespace pirogue
