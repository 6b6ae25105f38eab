#include "executor/passes/insert_copies.h"

#include <algorithm>

#include "dialects/cf/ops.h"
#include "dialects/kernel/ops.h"
#include "executor/analysis/timeline.h"
#include "pir/builder.h"

namespace pirogue {
namespace {

/// A place that reads a value: `direct_reads(*op)[index]`.
struct Read {
  Operation* op;
  size_t index;
};

/// A condition is read before anything is handed over.
bool is_loop_condition(const Read& read) {
  const Operation* owner = read.op->has(Trait::Terminator) ? read.op->parent() : read.op;
  return read.index == 0 && owner && owner->has(Trait::Loop);
}

bool takes_over(const Read& read) {
  if (in_place_update(*read.op)) return read.index == 0;
  return !is_loop_condition(read) &&
         (read.op->has(Trait::Loop) || (read.op->has(Trait::Terminator) && read.op->parent()));
}

/// Whether the two lie in different regions of one branch, so that at most one of them runs.
bool exclude_each_other(const Operation& a, Operation& b) {
  for (const Operation* inner = &a; inner->parent(); inner = inner->parent()) {
    if (inner->block().ancestor_of(b)) return false;
    const Operation* outer = inner->parent();
    if (outer->has(Trait::Branch) && outer != &b && outer->block().ancestor_of(b) == outer) return true;
  }
  return false;
}

class Ownership {
 public:
  explicit Ownership(Block& body) : timeline_(body) {
    for (Operation* op : timeline_.ops()) {
      size_t index = 0;
      for (Value* value : direct_reads(*op)) {
        const Read read = {op, index++};
        reads_[owner_of(value)].push_back(read);
        if (takes_over(read)) takers_.emplace_back(read, owner_of(value));
      }
    }
  }

  std::vector<Read> unsafe_takers() const {
    std::vector<Read> unsafe;
    for (const auto& [taker, owner] : takers_) {
      const bool may_write = is_own(*owner) || taker.op->is(kernel::kJournalOp);
      if (!may_write || is_in_later_loop(*owner, *taker.op) || is_read_again(*owner, taker)) {
        unsafe.push_back(taker);
      }
    }
    return unsafe;
  }

 private:
  static bool is_own(const Value& value) {
    return value.producer() ? !value.producer()->has(Trait::Constant) && !value.producer(cf::kStateOp) &&
                                  !value.producer(kernel::kCompactOp)
                            : value.block()->parent() != nullptr;
  }

  static bool is_in_later_loop(const Value& value, const Operation& taker) {
    for (const Operation* op = &taker; &op->block() != value.block(); op = op->parent()) {
      if (op->parent()->has(Trait::Loop)) return true;
    }
    return false;
  }

  // Of several operands of one op that share an owner, the last may take it over.
  bool is_read_again(const Value& value, const Read& taker) const {
    const std::vector<Read>& reads = reads_.at(&value);
    for (size_t i = reads.size(); i-- > 0;) {
      if (reads[i].op == taker.op && reads[i].index == taker.index) return false;
      const bool only_names_it = reads[i].op->is(cf::kSetStateOp) && reads[i].index == 0;
      if (!only_names_it && !exclude_each_other(*taker.op, *reads[i].op)) return true;
    }
    return false;
  }

  Timeline timeline_;
  std::unordered_map<const Value*, std::vector<Read>> reads_;
  std::vector<std::pair<Read, const Value*>> takers_;
};

}  // namespace

void insert_copies(Program& program) {
  for (const auto& [op, index] : Ownership(program.body()).unsafe_takers()) {
    Operation& user = in_place_update(*op) ? *in_place_update(*op) : *op;
    Builder b(*op);
    if (op->has(Trait::Terminator)) b.set_origin(op->parent()->describe());
    user.set_operand(index, b(kernel::kCopyOp, {user.operand(index)}));
  }
}

}  // namespace pirogue
