#pragma once

#include "support/memory.h"
#include "tools/api/model.h"
#include "tools/executables.h"

namespace pirogue {

/// What every model has, be it from a compiled file or from a source program.
struct Model::Compiled {
  Compiled() = default;
  Compiled(const Compiled&) = delete;
  Compiled& operator=(const Compiled&) = delete;
  virtual ~Compiled() = default;

  virtual const Executables& executables() const = 0;
  /// What most calls run, at the stage `plan`.
  const Program& program() const { return executables().usual().program(); }
  /// Sets `inputs` and `outputs` from that.
  void describe_ports();

  std::shared_ptr<MemoryBudget> budget = BudgetScope::current();
  std::vector<Port> inputs, optional_inputs, outputs;
  Metadata metadata;
  std::map<std::string, std::vector<StatedSize>> stated_shapes;
};

Port input_port(const Program& program, const Value* input);

}  // namespace pirogue
