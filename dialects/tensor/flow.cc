#include "dialects/tensor/flow.h"

#include <algorithm>

#include "dialects/cf/ops.h"
#include "pir/program.h"

namespace pirogue::tensor {
namespace {

/// An op whose regions are being filled. It is erased unless it is finished.
class Draft {
 public:
  Draft(Builder& b, std::string_view name, const Terms& operands) : builder_(b) {
    int depth = 1;
    for (const Operation* outer = b.block().parent(); outer; outer = outer->parent()) ++depth;
    if (depth >= kMaxNesting) fail("regions nest deeper than the limit of {}", kMaxNesting);
    op_ = &b.start(name, values_of(operands));
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {  // NOLINT(bugprone-exception-escape): it has no results, so none is used
    if (op_) op_->erase();
  }

  /// `body` is given the region's arguments, and gives what it yields.
  void fill(size_t region, const std::vector<Type>& arguments, const std::function<Terms(const Terms&)>& body) {
    Block& block = op_->region(region);
    for (const Type& type : arguments) block.add_argument(type);
    const Entered entered(builder_, block);
    builder_.create(cf::kYieldOp, values_of(body(terms_of(builder_, block.arguments()))));
  }

  Terms finish() { return terms_of(builder_, Builder::finish(*std::exchange(op_, nullptr)).results()); }

 private:
  Builder& builder_;
  Operation* op_ = nullptr;
};

Terms tensors_only(Terms terms, std::string_view what) {
  if (std::ranges::any_of(terms, &Term::is_number)) fail("{} cannot be a plain number, which has no dtype", what);
  return terms;
}

/// Widens `carried` to hold `next`, and says whether it had to.
bool widen(std::vector<Type>& carried, const Terms& next) {
  if (next.size() != carried.size()) {
    fail("the loop carries {} values, and its step gives {}", carried.size(), next.size());
  }
  bool changed = false;
  for (size_t i = 0; i < carried.size(); ++i) {
    const auto common = common_type(carried[i], next[i].type());
    if (!common) fail("value {} of the loop is {} before a step, and {} after it", i, carried[i], next[i].type());
    changed |= std::exchange(carried[i], *common) != *common;
  }
  return changed;
}

}  // namespace

Terms cond(const Term& condition, const std::function<Terms()>& then, const std::function<Terms()>& otherwise) {
  const Terms operands = tensors_only({condition}, "a condition");
  Draft branch(condition.builder(), cf::kIfOp, operands);
  for (const size_t side : {0, 1}) {
    branch.fill(side, {},
                [&](const Terms&) { return tensors_only(side == 0 ? then() : otherwise(), "a branch's result"); });
  }
  return branch.finish();
}

Terms while_loop(const std::function<Term(const Terms&)>& holds, const std::function<Terms(const Terms&)>& step,
                 const Terms& state) {
  const auto with_condition = [&](Terms values) {
    const Term condition = tensors_only({holds(values)}, "a condition")[0];
    values.insert(values.begin(), condition);
    return values;
  };
  const Terms operands = with_condition(tensors_only(state, "a loop's state"));
  std::vector<Type> carried;
  for (const Term& part : state) carried.push_back(part.type());
  while (true) {
    Draft loop(operands[0].builder(), cf::kWhileOp, operands);
    bool is_too_narrow = false;
    loop.fill(0, carried, [&](const Terms& before) {
      const Terms after = tensors_only(step(before), "a loop's state");
      is_too_narrow = widen(carried, after);
      return with_condition(after);
    });
    if (!is_too_narrow) return loop.finish();
  }
}

}  // namespace pirogue::tensor
