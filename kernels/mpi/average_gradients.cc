#include "kernels/mpi/average_gradients.h"

#include <algorithm>

#include "dialects/autodiff/ops.h"
#include "dialects/cf/ops.h"
#include "dialects/cf/state.h"
#include "dialects/paddle/paddle.h"
#include "dialects/tensor/term.h"
#include "kernels/mpi/ops.h"
#include "pir/walk.h"

namespace pirogue::mpi {
namespace {

using tensor::Term;

/// The gap between two ranks' random counters: more draws than a run can make.
constexpr int64_t kDrawsPerRank = int64_t{1} << 40;

bool is_exchange(const Operation* op) { return op->is(kMeanOp) || op->is(kStartOp); }

void replace_by_mean(Operation& mark) {
  // `ranks.mean` has an effect, so it would keep an unused gradient alive.
  if (!mark.is_used()) return;
  Builder b(mark);
  Value* mean = b(kMeanOp, mark.operands());
  mean->set_name(mark.result()->name());
  mark.result()->replace_uses_with(mean);
  mark.erase();
}

/// Makes a lazy update apply to the union of the rows that all ranks have read.
void share_sparse_rows(Operation& update) {
  Builder b(update);
  const Term parameter(b, paddle::operands_in(update, "Param").at(0));
  for (Value* rows : paddle::operands_in(update, paddle::kSparseRows)) {
    const Term zeros = parameter.integer(0).cast(DType::F32).broadcast({parameter.size(0)});
    const Term counts = zeros.scatter(Reduction::Sum, parameter.with(rows).flatten(), 1);
    const Term of_all = (counts.with(b(kMeanOp, {counts})) > 0).true_places();
    update.set_operand(std::ranges::find(update.operands(), rows) - update.operands().begin(), of_all);
  }
}

/// Offsets the random counter by the rank during a call only, so the state that rank 0 saves suits every rank.
void offset_random_state(const Operation& variable) {
  const std::vector<Use> uses = variable.result()->uses();
  Builder b(*variable.next());
  b.set_origin({});
  const Term counter(b, variable.result());
  const Term offset = counter.with(b(kRankOp, {})) * counter.integer(kDrawsPerRank);
  const Term own = counter + offset;
  for (const auto& [user, index] : uses) {
    if (index != 0 || !user->is(cf::kSetStateOp)) user->set_operand(index, own);
  }
  for (const auto& [user, index] : uses) {
    if (index != 0 || !user->is(cf::kSetStateOp)) continue;
    Builder at_end(*user);
    user->set_operand(1, Term(at_end, user->operand(1)) - Term(at_end, offset));
  }
}

}  // namespace

void average_gradients(Program& program) {
  // The program may have been saved after this pass.
  if (std::ranges::any_of(program.body().snapshot(), is_exchange)) return;
  for (Operation* op : program.body().snapshot()) {
    if (op->is(autodiff::kOfParameterOp)) replace_by_mean(*op);
  }
  require_training(program);
  for (Operation* op : all_ops(program.body())) {
    if (paddle::row_of(*op) && op->has_attr("lazy_mode") && op->attr("lazy_mode").as_bool()) share_sparse_rows(*op);
  }
  const auto variables = cf::state_variables(program);
  if (const auto found = variables.find(std::string(cf::kRandomState)); found != variables.end()) {
    offset_random_state(*found->second);
  }
}

void require_training(const Program& program) {
  if (cf::state_variables(program).empty() || std::ranges::none_of(program.body().snapshot(), is_exchange)) {
    fail("data-parallel training needs a program that trains, and this one takes the gradient of no parameter");
  }
}

}  // namespace pirogue::mpi
