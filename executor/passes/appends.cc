#include "executor/passes/appends.h"

#include <algorithm>
#include <unordered_set>

#include "dialects/kernel/kernel.h"
#include "dialects/kernel/ops.h"
#include "dialects/tensor/ops.h"
#include "executor/analysis/growing_axes.h"
#include "pir/builder.h"
#include "pir/walk.h"

namespace pirogue {
namespace {

using ValueSet = std::unordered_set<const Value*>;

bool extends(const Use& use) { return use.index == 0 && use.user->is(tensor::kConcatOp); }

/// Adds `sources` to `reached`, with all that they are handed to or are the first part of.
void add_reached(Values sources, ValueSet& reached) {
  while (!sources.empty()) {
    const Value* value = sources.back();
    sources.pop_back();
    if (!reached.insert(value).second) continue;
    for (const Use& use : value->uses()) {
      std::ranges::copy(extends(use) ? use.user->results() : receivers_of(use), std::back_inserter(sources));
    }
  }
}

/// Whether a later trip or call may receive `value`.
bool is_carried_on(Value* value) {
  ValueSet reached;
  add_reached({value}, reached);
  const auto ends_a_pass = [](const Use& use) {
    const Operation* owner = use.user->parent();
    return use.user->has(Trait::Terminator) && (!owner || owner->has(Trait::Loop));
  };
  return std::ranges::any_of(reached,
                             [&](const Value* each) { return std::ranges::any_of(each->uses(), ends_a_pass); });
}

bool has_open_axis(const Operation& concat) {
  const Type& past = concat.operand(0)->type();
  return concat.operands().size() > 1 && past.has_rank() && !past.dim(concat.attr(kAxisAttr)).is_constant();
}

class Compactions {
 public:
  Compactions(const Program& program, const KernelRegistry& registry) : registry_(registry), growing_(program) {}

  void serve(Operation& op) {
    if (!op.is(kernel::kCallOp)) return serve_operands(op, op);
    for (Operation& inner : op.region()) {
      if (!inner.has(Trait::Terminator)) serve_operands(inner, op);
    }
  }

 private:
  bool kernel_takes_room(const Operation& call, const Value* value) const {
    const KernelDef* def = registry_.find(chosen_key(call));
    const Site site = site_of(call);
    if (site.ops.size() == 1 && site.root().has(Trait::Measures)) return true;
    const Ints axes = def && def->growing_axes ? def->growing_axes(site) : Ints();
    for (size_t i = 0; i < axes.size(); ++i) {
      if (site.inputs[i] == value && growing_.axis_of(value) != axes[i]) return false;
    }
    return !axes.empty();
  }

  bool takes_room(const Use& use, const Operation& instruction) const {
    if (use.user != &instruction) return kernel_takes_room(instruction, use.user->operand(use.index));
    const bool is_return = instruction.has(Trait::Terminator) && !instruction.parent();
    return is_return || (instruction.is(kernel::kAppendOp) && use.index == 0) || !receivers_of(use).empty();
  }

  void serve_operands(Operation& user, Operation& instruction) {
    for (size_t i = 0; i < user.operands().size(); ++i) {
      Value* value = user.operand(i);
      if (!growing_.may_have_room(value) || takes_room({&user, i}, instruction)) continue;
      Value*& dense = dense_[value];
      if (!dense || !dense->block()->ancestor_of(instruction)) {
        Builder b(outside_loops(*value, instruction));
        dense = b(kernel::kCompactOp, {value});
      }
      user.set_operand(i, dense);
    }
  }

  /// `reader`, or the outermost loop around it in which `value` is invariant.
  static Operation& outside_loops(const Value& value, Operation& reader) {
    Operation* outermost = &reader;
    for (Operation* op = &reader; &op->block() != value.block();) {
      op = op->parent();
      if (op->has(Trait::Loop)) outermost = op;
    }
    return *outermost;
  }

  const KernelRegistry& registry_;
  GrowingAxes growing_;
  std::unordered_map<const Value*, Value*> dense_;
};

}  // namespace

void append_in_place(Program& program, const KernelRegistry& registry) {
  if (registry.device()) return;
  ValueSet carried_in;
  add_reached(program.inputs(), carried_in);
  for (const Operation* loop : ops_with(Trait::Loop, program.body())) {
    add_reached(loop->region().arguments(), carried_in);
  }
  std::vector<Operation*> concats = all_ops(program.body());
  std::erase_if(concats, [&](const Operation* op) {
    return !op->is(tensor::kConcatOp) || !carried_in.contains(op->operand(0)) || !has_open_axis(*op) ||
           !is_carried_on(op->result());
  });
  for (Operation* concat : concats) {
    Builder b(*concat);
    b.set_origin(concat->describe());
    Value* appended = b(kernel::kAppendOp, concat->operands(), {{kAxisAttr, concat->attr(kAxisAttr)}});
    appended->set_name(concat->result()->name());
    concat->result()->replace_uses_with(appended);
    concat->erase();
  }
}

void insert_compactions(Program& program, const KernelRegistry& registry) {
  Compactions compactions(program, registry);
  for (Operation* op : all_ops(program.body())) {
    if (!op->parent() || !op->parent()->has(Trait::Sealed)) compactions.serve(*op);
  }
}

}  // namespace pirogue
