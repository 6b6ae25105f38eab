#include "dialects/expr/transforms/schedule.h"

#include <algorithm>

#include "dialects/expr/index_algebra.h"
#include "dialects/expr/ops.h"
#include "dialects/expr/scalar.h"
#include "pir/walk.h"

namespace pirogue::expr {
namespace {

Scalar trips_of(Builder& b, const Loop& loop) {
  const auto step = static_cast<double>(loop.step());
  return at_least(Scalar(b, loop.end()) - Scalar(b, loop.begin()) + (step - 1), 0) / step;
}

Value* counter_at(Builder& b, const Loop& loop, Scalar trip) {
  return (Scalar(b, loop.begin()) + trip * static_cast<double>(loop.step())).value();
}

Loop required_nested_loop(const Loop& outer) {
  const auto inner = nested_loop(outer);
  if (!inner) fail("the loops are not nested perfectly");
  return *inner;
}

void require_no_carries(const Loop& loop) {
  if (!loop.carried().empty()) fail("the trips of a loop with carries cannot change their order");
}

/// Copies one trip of `inner`, after the arithmetic that `outer` does for it.
Values copy_nested_trip(Builder& b, const Loop& outer, Value* i, const Loop& inner, Value* j, const Values& carried) {
  ValueMap map;
  map.set(outer.counter(), i);
  for (const Operation* op = &outer.body().front(); op != &inner.op(); op = op->next()) b.clone(*op, map);
  return inner.copy_trip(b, j, carried, map);
}

Loop replace(const Loop& old, const Loop& loop) {
  for (Value* result : old.op().results()) result->replace_uses_with(loop.op().result(result->index()));
  old.op().erase();
  return loop;
}

/// The value of the counter from which `branch` takes its else side, if there is one.
Value* split_point(Builder& b, const Loop& loop, const Operation& branch) {
  const auto is_invariant = [&](const Value* value) { return value->block() != &loop.body(); };
  const Operation* test = branch.operand(0)->producer(kLtOp);
  if (!test || !is_invariant(test->operand(1))) return nullptr;
  if (test->operand(0) == loop.counter()) return test->operand(1);
  const Operation* sum = test->operand(0)->producer(kAddOp);
  if (!sum || sum->operand(1) != loop.counter() || !is_invariant(sum->operand(0))) return nullptr;
  return (Scalar(b, test->operand(1)) - Scalar(b, sum->operand(0))).value();
}

Loop copy_with_one_side(Builder& b, const Loop& loop, Value* begin, Value* end, const Block& side) {
  return build_for(b, begin, end, 1, {}, [&](Value* counter, const Values&) {
    ValueMap map;
    map.set(loop.counter(), counter);
    for (const Operation& op : loop.body()) {
      if (&op == side.parent()) {
        map.set(op.results(), b.clone_body(side, map));
      } else if (!op.has(Trait::Terminator)) {
        b.clone(op, map);
      }
    }
    return Values();
  });
}

}  // namespace

std::optional<Loop> nested_loop(const Loop& outer) {
  Operation* last = outer.body().terminator().previous();
  if (!last || !last->is(kForOp)) return std::nullopt;
  for (const Operation* op = last->previous(); op; op = op->previous()) {
    if (op->has(Trait::Effect) || !op->regions().empty()) return std::nullopt;
  }
  const Loop inner(*last);
  const bool is_perfect = inner.begin()->block() != &outer.body() && inner.end()->block() != &outer.body() &&
                          inner.initial() == outer.carried() && outer.yielded() == last->results() &&
                          std::ranges::all_of(outer.carried(), &Value::sole_user);
  return is_perfect ? std::optional(inner) : std::nullopt;
}

Loop merge(const Loop& outer) {
  const Loop inner = required_nested_loop(outer);
  Builder b(outer.op());
  const Scalar columns = trips_of(b, inner);
  Value *zero = index(b, 0), *total = (trips_of(b, outer) * columns).value();
  return replace(outer, build_for(b, zero, total, 1, outer.initial(), [&](Value* counter, const Values& carried) {
                   const Scalar trip(b, counter);
                   Value *i = counter_at(b, outer, trip / columns), *j = counter_at(b, inner, trip % columns);
                   return copy_nested_trip(b, outer, i, inner, j, carried);
                 }));
}

bool is_free_to_merge(const Loop& outer) {
  const auto inner = nested_loop(outer);
  if (!inner || outer.step() != 1 || inner->step() != 1 || constant_index(inner->begin()) != 0) return false;
  IndexAlgebra algebra;
  const Values counters = {outer.counter(), inner->counter()};
  const Dim i = algebra.of(counters[0]), j = algebra.of(counters[1]), columns = algebra.of(inner->end());
  const auto is_contiguous = [&](Value* value) {
    return value->type() != counters[0]->type() ||
           provably_equal(algebra.with(value, counters, {i + 1, j}), algebra.with(value, counters, {i, j + columns}));
  };
  bool is_free = true;
  walk(outer.body(), [&](const Operation& op) {
    if (op.results().size() == 1 && algebra.is_transparent(op.result())) return;
    is_free = is_free && std::ranges::all_of(op.operands(), is_contiguous);
  });
  return is_free;
}

Loop split(const Loop& loop, int64_t factor) {
  Builder b(loop.op());
  const int64_t tile = loop.step() * factor;
  return replace(
      loop, build_for(b, loop.begin(), loop.end(), tile, loop.initial(), [&](Value* first, const Values& outer) {
        Value* end = at_most(Scalar(b, first) + static_cast<double>(tile), Scalar(b, loop.end())).value();
        const auto trip = [&](Value* counter, const Values& carried) { return loop.copy_trip(b, counter, carried); };
        return build_for(b, first, end, loop.step(), outer, trip).op().results();
      }));
}

Loop sum_in_blocks(const Loop& loop, int64_t factor, DType totals) {
  Builder b(loop.op());
  const int64_t span = loop.step() * factor;
  const Scalar initial(b, loop.initial()[0]), zero = initial.constant(0);
  const auto add_block = [&](Value* first, const Values& total) {
    Value* end = at_most(Scalar(b, first) + static_cast<double>(span), Scalar(b, loop.end())).value();
    const auto trip = [&](Value* counter, const Values& sum) { return loop.copy_trip(b, counter, sum); };
    const Scalar sum(b, build_for(b, first, end, loop.step(), {zero.value()}, trip).op().result());
    return Values{(Scalar(b, total[0]) + sum.cast(totals)).value()};
  };
  const Loop blocks = build_for(b, loop.begin(), loop.end(), span, {initial.cast(totals).value()}, add_block);
  loop.op().result()->replace_uses_with(Scalar(b, blocks.op().result()).cast(initial.dtype()).value());
  loop.op().erase();
  return loops_in(blocks.body()).back();
}

std::vector<Loop> cut_at_branches(const Loop& loop) {
  // Several branches side by side would multiply the code.
  const auto is_branch = [](const Operation& op) { return op.is(kIfOp); };
  if (loop.step() != 1 || !loop.carried().empty() ||
      std::count_if(loop.body().begin(), loop.body().end(), is_branch) != 1) {
    return {loop};
  }
  const Operation& branch = *std::find_if(loop.body().begin(), loop.body().end(), is_branch);
  Builder b(loop.op());
  Value* point = split_point(b, loop, branch);
  if (!point) return {loop};
  point = at_most(at_least(Scalar(b, point), Scalar(b, loop.begin())), Scalar(b, loop.end())).value();
  std::vector<Loop> pieces = cut_at_branches(copy_with_one_side(b, loop, loop.begin(), point, branch.region(0)));
  std::ranges::copy(cut_at_branches(copy_with_one_side(b, loop, point, loop.end(), branch.region(1))),
                    std::back_inserter(pieces));
  loop.op().erase();
  return pieces;
}

Loop reorder(const Loop& outer) {
  const Loop inner = required_nested_loop(outer);
  require_no_carries(outer);
  Builder b(outer.op());
  return replace(outer, build_for(b, inner.begin(), inner.end(), inner.step(), {}, [&](Value* j, const Values&) {
                   const auto trip = [&](Value* i, const Values&) {
                     return copy_nested_trip(b, outer, i, inner, j, {});
                   };
                   return build_for(b, outer.begin(), outer.end(), outer.step(), {}, trip).op().results();
                 }));
}

Loop interleave(const Loop& loop, Value* part, Value* parts) {
  Builder b(loop.op());
  const Scalar first(b, part), stride(b, parts);
  Value *zero = index(b, 0), *count = (at_least(trips_of(b, loop) + stride - first - 1, 0) / stride).value();
  return replace(loop, build_for(b, zero, count, 1, loop.initial(), [&](Value* turn, const Values& carried) {
                   return loop.copy_trip(b, counter_at(b, loop, first + Scalar(b, turn) * stride), carried);
                 }));
}

Value* trip_count(Builder& b, const Loop& loop) { return trips_of(b, loop).value(); }

Value* end_of_groups(Builder& b, const Loop& loop, int64_t factor) {
  return counter_at(b, loop, trips_of(b, loop) / static_cast<double>(factor) * static_cast<double>(factor));
}

void unroll(const Loop& loop, int64_t factor) {
  Builder b(loop.op());
  Value* whole = end_of_groups(b, loop, factor);
  const Loop groups =
      build_for(b, loop.begin(), whole, loop.step() * factor, loop.initial(), [&](Value* first, Values carried) {
        for (int64_t i = 0; i < factor; ++i) {
          carried = loop.copy_trip(b, (Scalar(b, first) + static_cast<double>(i * loop.step())).value(), carried);
        }
        return carried;
      });
  const auto trip = [&](Value* counter, const Values& carried) { return loop.copy_trip(b, counter, carried); };
  replace(loop, build_for(b, whole, loop.end(), loop.step(), groups.op().results(), trip));
}

void parallelize(const Loop& loop, Value* part, Value* parts, int64_t granule) {
  require_no_carries(loop);
  Builder b(loop.op());
  const auto size = static_cast<double>(granule);
  const Scalar granules = (trips_of(b, loop) + (size - 1)) / size;
  const auto start = [&](Scalar share) {
    return Scalar(b, counter_at(b, loop, granules * share / Scalar(b, parts) * size));
  };
  const Scalar begin = start({b, part}), end = at_most(start(Scalar(b, part) + 1), {b, loop.end()});
  loop.op().set_operands({begin.value(), end.value()});
}

}  // namespace pirogue::expr
