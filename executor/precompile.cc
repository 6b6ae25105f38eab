#include "executor/precompile.h"

#include <mutex>

#include "dialects/attributes.h"
#include "pir/walk.h"
#include "support/threads.h"

namespace pirogue {
namespace {

/// Any sizes; those that the inputs declare; and those with a batch of one.
std::vector<SymbolValues> likely_sizes(const Program& program) {
  SymbolValues declared, of_one_item;
  for (const Value* input : program.inputs()) {
    const Type& type = input->type();
    const std::optional<Shape>& shape = program.declared_shape(input->index());
    for (int64_t axis = 0; type.has_rank() && axis < type.rank(); ++axis) {
      const auto symbol = type.dim(axis).symbol_name();
      if (symbol && shape && axis < std::ssize(*shape) && (*shape)[axis] > 0) declared[*symbol] = (*shape)[axis];
      if (symbol && axis == 0) of_one_item[*symbol] = 1;
    }
  }
  for (const auto& [symbol, size] : declared) of_one_item[symbol] = size;
  return {{}, declared, of_one_item};
}

}  // namespace

CodeImage precompile(PlannedProgram& planned, const KernelRegistry& registry) {
  const std::vector<Operation*> ops = all_ops(planned.program.body());
  std::vector<runtime::Thunk*> calls;
  runtime::for_each_thunk(planned.plan.thunks, [&](runtime::Thunk& thunk) {
    if (thunk.kind == runtime::Thunk::Kind::Kernel) return calls.push_back(&thunk);
    if (thunk.kernel) ops[thunk.op]->set_attr(kBackendAttr, "");
    thunk.kernel.reset();
  });

  std::mutex mutex;
  std::map<std::string, std::string> objects;
  const auto add_code = [&](const std::string& key, const std::function<std::string()>& generate) {
    std::unique_lock lock(mutex);
    const auto [entry, is_new] = objects.try_emplace(key);
    lock.unlock();
    if (is_new) entry->second = generate();
  };
  const Precompilation precompilation = {likely_sizes(planned.program), add_code};
  share_tasks(std::ssize(calls), ThreadLimit::current(), [&](int64_t /*worker*/, int64_t i) {
    const Operation& op = *ops[calls[i]->op];
    const auto key = key_of_thunk(op);
    const KernelDef* def = key ? registry.find(*key) : nullptr;
    if (!def || !def->precompile) return;
    calls[i]->kernel->descriptor =
        with_location(op.describe(), [&] { return def->precompile(site_of(op), precompilation); });
  });
  return link_objects(cpu_target().architecture, objects);
}

}  // namespace pirogue
