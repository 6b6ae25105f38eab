#include "executor/passes/insert_transfers.h"

#include <algorithm>

#include "dialects/cf/lists.h"
#include "dialects/cf/ops.h"
#include "dialects/kernel/ops.h"
#include "dialects/kernel/residence.h"
#include "executor/analysis/timeline.h"
#include "pir/builder.h"
#include "pir/walk.h"

namespace pirogue {
namespace {

using kernel::runs_on_device;

enum class Side : uint8_t { Host, Device, Either };

class Transfers {
 public:
  Transfers(Block& body, const KernelRegistry& registry)
      : registry_(registry), on_device_(kernel::values_on_device(body)) {}

  void serve(Operation& op) {
    if (!op.is(kernel::kCallOp)) return serve_operands(op, op);
    for (Operation& inner : op.region()) serve_operands(inner, op);
  }

  /// The constants and views that only the device reads.
  void erase_replaced() {
    for (size_t i = replaced_.size(); i-- > 0;) {
      if (!replaced_[i]->is_used()) replaced_[i]->erase();
    }
  }

 private:
  static Side side(bool is_device) { return is_device ? Side::Device : Side::Host; }
  Side side_of(const Value* value) const { return side(on_device_.has(value)); }

  Side wanted(const Operation& user, size_t index, const Operation& instruction) const {
    if (cf::is_list(user.operand(index)->type()) || (user.has(Trait::Measures) && !cf::reads_list(user))) {
      return Side::Either;
    }
    if (user.is(cf::kSetStateOp)) return side_of(user.operand(0));
    if (&user != &instruction) {
      if (user.operand(index)->block() == &user.block()) return Side::Either;
      return side(runs_on_device(instruction) && !registry_.find(chosen_key(instruction))->needs_on_host(user, index));
    }
    if (user.has(Trait::View)) return index == 0 ? Side::Either : Side::Host;
    if ((user.is(cf::kListWriteOp) || user.is(cf::kListReadOp)) && index == 2) return side_of(user.result());
    const Operation* flow = user.has(Trait::Terminator) ? user.parent() : &user;
    if (!flow || !flow->has(Trait::Branch | Trait::Loop)) return Side::Host;
    const bool has_condition = flow == &user || flow->has(Trait::Loop);
    if (has_condition && index == 0) return side(runs_on_device(*flow));
    return side_of(flow->result(index - has_condition));
  }

  void serve_operands(Operation& user, Operation& instruction) {
    for (size_t i = 0; i < user.operands().size(); ++i) {
      const Side to = wanted(user, i, instruction);
      if (to != Side::Either && to != side_of(user.operand(i))) {
        user.set_operand(i, across(user.operand(i), instruction));
      }
    }
  }

  /// The op before which `value` crosses for `reader`.
  static Operation& crossing(const Value* value, Operation& reader) {
    Operation* place = &reader;
    for (Operation* op = &reader; &op->block() != value->block();) {
      op = op->parent();
      if (op->has(Trait::Loop) || runs_on_device(*op)) place = op;
    }
    return *place;
  }

  /// `value` in the other memory space.
  Value* across(Value* value, Operation& reader) {
    Values& known = across_[value];
    const auto reaches = [&](const Value* copy) { return copy->block()->ancestor_of(reader) != nullptr; };
    if (const auto found = std::ranges::find_if(known, reaches); found != known.end()) return *found;
    Value* copy =
        side_of(value) == Side::Device ? transfer(kernel::kToHostOp, value, reader) : to_device(value, reader);
    across_[value].push_back(copy);
    return copy;
  }

  Value* to_device(Value* value, Operation& reader) {
    Operation* producer = value->producer();
    if (!producer || !producer->has(Trait::Constant | Trait::View)) return transfer(kernel::kToDeviceOp, value, reader);
    replaced_.push_back(producer);
    Values operands = producer->operands();
    // Its operand may have crossed only after the view, for an earlier reader.
    Operation& place = producer->has(Trait::View) ? crossing(value, reader) : *producer;
    if (producer->has(Trait::View)) operands[0] = across(operands[0], place);
    Builder b(place);
    b.set_origin(producer->origin());
    Value* copy =
        b(producer->has(Trait::View) ? producer->name() : kernel::kDeviceConstantOp, operands, producer->attrs());
    copy->set_name(value->name());
    return copy;
  }

  static Value* transfer(std::string_view name, Value* value, Operation& reader) {
    Builder b(crossing(value, reader));
    if (reader.has(Trait::Terminator)) b.set_origin(reader.parent() ? reader.parent()->describe() : "");
    return b(name, {value});
  }

  const KernelRegistry& registry_;
  kernel::Spread on_device_;
  std::unordered_map<const Value*, Values> across_;
  std::vector<Operation*> replaced_;
};

}  // namespace

void insert_transfers(Program& program, const KernelRegistry& registry) {
  if (!registry.device()) return;
  Transfers transfers(program.body(), registry);
  const Timeline timeline(program.body());
  for (Operation* op : timeline.ops()) transfers.serve(*op);
  transfers.erase_replaced();
}

}  // namespace pirogue
