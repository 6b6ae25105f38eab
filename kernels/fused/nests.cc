#include "kernels/fused/nests.h"

#include <map>

#include "dialects/expr/index_algebra.h"
#include "dialects/expr/ops.h"
#include "dialects/expr/transforms/schedule.h"
#include "dialects/expr/transforms/simplify.h"
#include "pir/walk.h"

namespace pirogue::fused {
namespace {

/// `depth` loops, from `outermost` in.
Nest nest_from(const Loop& outermost, size_t depth) {
  Nest nest = {outermost};
  while (nest.size() < depth) nest.push_back(expr::loops_in(nest.back().body()).back());
  return nest;
}

}  // namespace

void merge_nest(Nest& nest, Block& kernel, bool (*should_merge)(const Loop&)) {
  for (size_t level = nest.size(); level-- > 1;) {
    if (!should_merge(nest[level - 1])) continue;
    renew(nest, level - 1, expr::merge(nest[level - 1]), nest.size() - 1);
    expr::simplify_loops(kernel);
  }
}

Nest whole_nest(const Loop& outermost) {
  Nest nest = {outermost};
  while (const auto inner = expr::nested_loop(nest.back())) nest.push_back(*inner);
  return nest;
}

void renew(Nest& nest, size_t level, const Loop& loop, size_t depth) {
  const Nest inner = nest_from(loop, depth - level);
  nest.erase(nest.begin() + static_cast<int64_t>(level), nest.end());
  nest.insert(nest.end(), inner.begin(), inner.end());
}

std::vector<Loop> passes_of(const expr::LoopKernel& kernel) {
  return expr::loops_in(kernel.nest.empty() ? kernel.program.body() : kernel.nest.back().body());
}

Steps steps_along(const Loop& loop) {
  expr::IndexAlgebra algebra;
  Steps steps;
  walk(loop.body(), [&](const Operation& op) {
    if ((!op.is(expr::kLoadOp) && !op.is(expr::kStoreOp)) || op.operand(0)->producer()) return;
    const Dim stride = algebra.stride(op.operand(1), loop.counter());
    if (stride != 0) ++(stride == 1 ? steps.dense : steps.scattered);
  });
  return steps;
}

std::optional<int64_t> few_trips(const Loop& loop) {
  const auto trips = expr::constant_index(loop.end());
  return trips && *trips <= expr::kMaxFixedSize ? trips : std::nullopt;
}

bool prefers_rows(const expr::LoopKernel& kernel) {
  if (kernel.nest.empty()) return true;
  int merit = 0;
  for (const Loop& pass : passes_of(kernel)) {
    const Loop innermost = whole_nest(pass).back();
    if (few_trips(innermost)) return false;
    merit += steps_along(innermost).merit();
  }
  return merit >= steps_along(kernel.nest.back()).merit();
}

bool is_float_sum(const Loop& loop) {
  const Values& yielded = whole_nest(loop).back().yielded();
  return yielded.size() == 1 && is_float(yielded[0]->dtype()) && yielded[0]->producer(expr::kAddOp);
}

Dim polynomial_of(Value* value) {
  expr::IndexAlgebra algebra;
  return algebra.of(value).substitute([&](const std::string& symbol) {
    const Operation* size = algebra.value_of(symbol)->producer(expr::kSizeOp);
    if (!size) fail("a count depends on more than sizes");
    return size_symbol(size->attr(kIndexAttr));
  });
}

Count count_of(Value* value) { return std::bind_front(evaluate_count, polynomial_of(value)); }

void merge_loops(expr::LoopKernel& kernel) {
  merge_nest(kernel.nest, kernel.program.body(), expr::is_free_to_merge);
  for (const Loop& pass : passes_of(kernel)) {
    Nest nest = whole_nest(pass);
    merge_nest(nest, kernel.program.body(), expr::is_free_to_merge);
  }
}

}  // namespace pirogue::fused
