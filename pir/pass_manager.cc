#include "pir/pass_manager.h"

#include "pir/cleanup.h"
#include "pir/inference.h"
#include "pir/verifier.h"

namespace pirogue {

PassManager::PassManager(const Context& context, const Strings& names) {
  for (const std::string& name : names) passes_.push_back(context.pass(name));
}

PassManager& PassManager::configure(std::string_view name, const std::function<void(Program&)>& configured) {
  for (PassDef& pass : passes_) {
    if (pass.name == name) pass.run = configured;
  }
  return *this;
}

void PassManager::run(Program& program) const {
  for (const PassDef& pass : passes_) {
    pass.run(program);
    if (verify_each_) with_location("after the pass " + pass.name, [&] { verify(program); });
  }
}

void add_generic_passes(Context& context) {
  const auto on_body = [](void (*run)(Block&)) { return [run](Program& program) { run(program.body()); }; };
  context.add(PassDef{"infer-types", "Recompute every type from the inputs", on_body(infer_types)});
  context.add(PassDef{"simplify", "Apply each op's own simplifications", on_body(simplify)});
  context.add(PassDef{"cse", "Compute equal expressions once", on_body(eliminate_common_subexpressions)});
  context.add(
      PassDef{"dce", "Remove ops, branch results and loop carries that nothing needs", on_body(eliminate_dead_code)});
}

}  // namespace pirogue
