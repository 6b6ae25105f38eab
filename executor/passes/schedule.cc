#include "executor/passes/schedule.h"

#include <algorithm>

#include "dialects/kernel/ops.h"
#include "executor/analysis/timeline.h"
#include "pir/walk.h"

namespace pirogue {
namespace {

/// How far an op may be put off, since its operands live longer for it.
constexpr size_t kWidestWindow = 32;
/// With fewer elements, a kernel ends before another thread could start it.
constexpr int64_t kMinElements = 1024;

bool may_be_large(const Value* value) {
  return !value->type().has_rank() || !provably_less(product(value->type().dims()), kMinElements);
}

class Grouper {
 public:
  explicit Grouper(const std::string& fallback) : fallback_(fallback) {}

  void visit(Operation& op) {
    // A read that is put off past an op which takes over memory would cost a copy.
    const bool is_barrier =
        op.has(Trait::Terminator | Trait::Branch | Trait::Loop) || in_place_update(op) || has_effect(op);
    if (is_barrier || ++window_ > kWidestWindow || std::ssize(group_) == kMaxLanes || (is_candidate(op) && waits(op))) {
      close_before(op);
    }
    if (is_barrier) return;
    if (waits(op)) {
      waiting_.push_back(&op);
    } else if (is_candidate(op)) {
      if (group_.empty()) window_ = 0;
      group_.push_back(&op);
    }
  }

 private:
  /// An op whose elements inference knows reads only shapes.
  bool is_candidate(const Operation& op) const {
    return op.is(kernel::kCallOp) && op.attr(kBackendAttr) == fallback_ && !op.result()->facts().elements &&
           std::ranges::any_of(direct_reads(op), may_be_large);
  }

  bool waits(const Operation& op) const {
    return std::ranges::any_of(direct_reads(op), [&](const Value* value) {
      return std::ranges::count(group_, value->producer()) + std::ranges::count(waiting_, value->producer()) > 0;
    });
  }

  void close_before(Operation& op) {
    if (group_.size() > 1) {
      for (int64_t lane = 0; lane < std::ssize(group_); ++lane) {
        group_[lane]->set_attr(kLaneAttr, lane);
        group_[lane]->move_before(op);
      }
      for (Operation* later : waiting_) later->move_before(op);
    }
    group_.clear();
    waiting_.clear();
  }

  const std::string& fallback_;
  std::vector<Operation*> group_, waiting_;
  size_t window_ = 0;
};

}  // namespace

void place_side_by_side(Program& program, const KernelRegistry& registry) {
  for_each_open_block(program.body(), [&](Block& block) {
    Grouper grouper(registry.fallback());
    for (Operation* op : block.snapshot()) {
      grouper.visit(*op);
      // After it, one kernel may write over what another reads.
      if (op->is(kernel::kCommitOp)) break;
    }
  });
}

}  // namespace pirogue
