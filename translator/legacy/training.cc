#include "translator/legacy/training.h"

#include <algorithm>

#include "dialects/autodiff/ops.h"
#include "dialects/autodiff/programs.h"
#include "dialects/cf/state.h"
#include "translator/paddle/training.h"

namespace pirogue::legacy {
namespace {

/// The bit of `op_role` for clipping, decay and updates.
constexpr int64_t kOptimizing = 2;

}  // namespace

bool is_training_program(const ProgramDesc& program) {
  return std::ranges::none_of(program.blocks(0).ops(), [](const OpDesc& op) { return is_feed_or_fetch(op.type()); });
}

void add_random_state(const Context& context, ProgramDesc& program) {
  const bool is_training = is_training_program(program);
  bool is_needed = false;
  for (BlockDesc& block : *program.mutable_blocks()) {
    for (OpDesc& op : *block.mutable_ops()) {
      const paddle::Row* row = row_for(context, op, is_training);
      if (!row || std::ranges::count(row->outputs, paddle::kCounter) == 0) continue;
      add_output(op, paddle::kCounter, {std::string(cf::kRandomState)});
      is_needed = true;
    }
  }
  if (!is_needed) return;
  VarDesc& var = *program.mutable_blocks(0)->add_vars();
  var.set_name(std::string(cf::kRandomState));
  var.set_persistable(true);
  var.mutable_type()->set_kind(kDense);
  var.mutable_type()->mutable_dense()->mutable_tensor()->set_dtype(static_cast<int>(paddle::code_of_dtype(DType::I64)));
}

const paddle::Row* row_for(const Context& context, const OpDesc& op, bool is_training) {
  const paddle::Row* variant =
      is_training ? paddle::find_row(context, op.type() + std::string(kTrainingSuffix)) : nullptr;
  return variant && !attr_or(op, "is_test", false).as_bool() ? variant : paddle::find_row(context, op.type());
}

void mark_parameter_gradients(Translator& t, const OpDesc& op) {
  for (const OpDesc::Slot& slot : op.outputs()) {
    for (const std::string& name : slot.variables()) {
      if (!name.ends_with(autodiff::kGradientSuffix) || (attr_or(op, "op_role", 0).as_int() & kOptimizing) != 0) {
        continue;
      }
      const VarDesc* owner = t.scope().find_variable(name.substr(0, name.size() - autodiff::kGradientSuffix.size()));
      if (!owner || !is_saved(*owner)) continue;
      const VarDesc& var = t.scope().variable(name);
      Value *gradient = t.current(var), *marked = t.add(autodiff::kOfParameterOp, {gradient}).result();
      t.sparse_rows(marked) = t.sparse_rows(gradient);
      t.write(var, marked);
    }
  }
}

void add_state(Translator& t, bool takes_all) {
  for (const VarDesc& var : t.scope().desc().vars()) {
    if (!is_saved(var) || !is_dense(var)) continue;
    keep_as_state(t.scope().target(), {var.name(), declared_type(var), t.weight_read(var), t.scope().value(var)},
                  t.weights(), takes_all);
  }
}

}  // namespace pirogue::legacy
