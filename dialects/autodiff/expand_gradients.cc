#include "dialects/autodiff/expand_gradients.h"

#include <algorithm>

#include "dialects/autodiff/ops.h"
#include "dialects/autodiff/sweep.h"
#include "dialects/cf/ops.h"
#include "dialects/cf/transforms/merge_branches.h"
#include "dialects/cf/transforms/refine_types.h"
#include "pir/cleanup.h"
#include "pir/walk.h"

namespace pirogue::autodiff {
namespace {

bool is_autodiff_op(const Operation* op) { return op->def().dialect() == kDialect; }

void replace(Operation& op, const Values& values) {
  for (Value* result : op.results()) {
    Value* replacement = values.at(result->index());
    if (replacement->name().empty()) replacement->set_name(result->name());
    result->replace_uses_with(replacement);
  }
  op.erase();
}

/// The requests among the ops between `first` and `last`, which are left out. A null `first` is the block's start.
std::vector<Operation*> requests_between(const Operation* first, Operation& last) {
  std::vector<Operation*> requests;
  const auto note = [&](Operation& op) {
    if (op.is(kGradientOp)) requests.push_back(&op);
  };
  for (Operation* op = first ? first->next() : &last.block().front(); op != &last; op = op->next()) {
    note(*op);
    walk(*op, note);
  }
  return requests;
}

class Expander {
 public:
  explicit Expander(Program& program) : program_(program) {}

  /// In program order, so that a gradient of a gradient finds ordinary ops.
  void answer_all(const Operation* after, Operation& before) {
    for (Operation* request : requests_between(after, before)) answer(*request);
  }

 private:
  void inline_expansion(Operation& op) {
    if (!op.def().expand) fail("{} has no gradient", op.describe());
    Builder b(op);
    const Operation* before = op.previous();
    Values results = with_location(op.describe(), [&] { return op.def().expand(b, op); });
    const Values read = values_read(op);
    for (auto result = results.begin(); result != results.end(); ++result) {
      const bool is_shared =
          std::ranges::count(read, *result) > 0 || std::find(results.begin(), result, *result) != result;
      if (is_shared && is_differentiable((*result)->type())) *result = alias(b, *result);
    }
    answer_all(before, op);
    replace(op, results);
  }

  /// Once every op on the way has a gradient of its own.
  Activity activity_of(Operation& request) {
    while (true) {
      Activity activity(request);
      std::vector<Operation*> composites = activity.ops();
      std::erase_if(composites, [](const Operation* op) { return Sweep::knows(*op); });
      if (composites.empty()) return activity;
      for (Operation* op : composites) inline_expansion(*op);
    }
  }

  void answer(Operation& op) {
    const Activity activity = with_location(op.describe(), [&] { return activity_of(op); });
    const Request request(op);
    // The forward ops gain others before and after them, so a marker says where the backward ones begin.
    Builder b(op);
    Operation& start = b.create(cf::kUnsetOp, {});
    Tapes tapes(program_);
    Sweep sweep(b, activity, tapes);
    for (size_t i = 0; i < request.outputs.size(); ++i) sweep.seed(request.outputs[i], request.seeds[i]);
    for (Operation* forward : activity.outermost_ops()) sweep.pass(*forward);

    Values gradients;
    for (auto input = request.inputs.begin(); input != request.inputs.end(); ++input) {
      const bool is_repeat = op.attr(kPartialAttr) && std::find(request.inputs.begin(), input, *input) != input;
      // One that nothing reads may be unset, and is not worth measuring.
      Value* gradient = !op.result(gradients.size())->uses().empty() && (*input)->type().kind() != Type::Kind::None
                            ? (is_repeat ? sweep.zeros(*input) : sweep.total(*input))
                            : start.result();
      gradients.push_back(alias(b, gradient));
    }
    tapes.fill(start, op);
    answer_all(&start, op);
    replace(op, gradients);
  }

  Program& program_;
};

}  // namespace

void answer_requests(Program& program) {
  Expander(program).answer_all(nullptr, program.body().terminator());
  for (Operation* op : all_ops(program.body())) {
    if (is_autodiff_op(op) && !op->is(kStopOp)) replace(*op, Values(op->operands()));
  }
}

void expand_gradients(Program& program) {
  if (std::ranges::none_of(all_ops(program.body()), is_autodiff_op)) return;
  answer_requests(program);
  for (Operation* op : all_ops(program.body())) {
    if (is_autodiff_op(op)) replace(*op, Values(op->operands()));
  }
  cf::merge_branches(program.body());
  eliminate_dead_code(program.body());
  cf::refine_types(program.body());
}

}  // namespace pirogue::autodiff
