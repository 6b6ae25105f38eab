#include "kernels/fused/gpu_schedule.h"

#include <algorithm>

#include "dialects/expr/ops.h"
#include "dialects/expr/scalar.h"
#include "dialects/expr/transforms/schedule.h"
#include "dialects/expr/transforms/simplify.h"
#include "pir/walk.h"

namespace pirogue::fused {
namespace {

using expr::Scalar;

/// More would take registers that are better spent on threads.
constexpr int64_t kMaxLanes = 8;

/// So that the widest access fills a vector. One, if the accesses along `loop` are not dense.
int64_t lanes_along(const Loop& loop, int64_t vector_bytes) {
  if (few_trips(loop) || steps_along(loop).scattered > 0) return 1;
  int64_t lanes = kMaxLanes;
  walk(loop.body(), [&](const Operation& op) {
    if (!op.is(expr::kLoadOp) && !op.is(expr::kStoreOp)) return;
    lanes = std::min(lanes, vector_bytes / static_cast<int64_t>(size_of(op.operand(0)->dtype())));
  });
  return std::max<int64_t>(lanes, 1);
}

/// The offset of a dense, unmasked access from the counter of `loop`, if that is loop-invariant.
Value* offset_of(const Operation& access, const Loop& loop, Builder& before) {
  const Operation* ramp = access.operand(1)->producer(expr::kRampOp);
  const bool is_masked = access.operands().size() > (access.is(expr::kLoadOp) ? 2 : 3);
  if (!ramp || is_masked || expr::constant_index(ramp->operand(1)) != 1) return nullptr;
  if (ramp->operand(0) == loop.counter()) return expr::index(before, 0);
  const Operation* sum = ramp->operand(0)->producer(expr::kAddOp);
  if (!sum || sum->operand(1) != loop.counter()) return nullptr;
  Operation* source = sum->operand(0)->producer();
  return source && loop.body().ancestor_of(*source) ? nullptr : sum->operand(0);
}

/// Leaves the trips of `vectors` to `remainder` unless all its dense accesses are aligned. One test before them all
/// lets its loads be in flight together.
void require_alignment(const Loop& vectors, const Loop& remainder) {
  Builder b(vectors.op());
  const Scalar begin(b, vectors.begin());
  Scalar starts = begin.constant(0);
  walk(vectors.body(), [&](Operation& op) {
    Value* offset = op.has_attr(kAlignedAttr) ? offset_of(op, vectors, b) : nullptr;
    if (!offset) return;
    op.set_attr(kAlignedAttr, true);
    starts = starts | (begin + Scalar(b, offset));
  });
  Value* end = select((starts & static_cast<double>(vectors.step() - 1)) == 0, {b, vectors.end()}, begin).value();
  vectors.op().set_operand(1, end);
  remainder.op().set_operand(0, end);
}

class Scheduler {
 public:
  Scheduler(expr::LoopKernel& kernel, int64_t vector_bytes)
      : kernel_(kernel), body_(kernel.program.body()), vector_bytes_(vector_bytes) {}

  GpuSchedule schedule() && {
    merge_loops(kernel_);
    const size_t passes = passes_of(kernel_).size();
    schedule_.has_one_pass = passes == 1;
    schedule_.is_dense_along_rows = passes > 0 && prefers_rows(kernel_);
    if (!kernel_.nest.empty()) kernel_.nest = {flatten(kernel_.nest, passes == 0)};
    for (size_t i = 0; i < passes; ++i) share_pass(passes_of(kernel_)[i]);
    // A whole block runs a kernel of one element too, and that may be updated in place.
    if (passes > 0 || kernel_.nest.empty()) store_once(passes > 0 ? kRank : kRow);
    take_own_row(passes > 0);
    kernel_.nest.clear();
    expr::simplify_loops(body_);
    return std::move(schedule_);
  }

 private:
  Value* thread_size(ThreadSize which) const {
    return Builder(body_.front())(expr::kSizeOp, {},
                                  {{kIndexAttr, std::ssize(kernel_.sizes) + which}, {kMayBeZeroAttr, which != kLanes}});
  }

  static Count trips_of(const Loop& loop) {
    Builder b(loop.op());
    return count_of(expr::trip_count(b, loop));
  }

  /// One loop for all of `nest`, each trip of which is a vector if it `may_be_vectors` and that pays.
  Loop flatten(Nest nest, bool may_be_vectors) const {
    const int64_t lanes = may_be_vectors ? lanes_along(nest.back(), vector_bytes_) : 1;
    if (lanes > 1) nest.back() = expr::split(nest.back(), lanes);
    merge_nest(nest, body_, [](const Loop&) { return true; });
    if (lanes == 1) return nest[0];
    const Loop remainder = expr::loops_in(nest[0].body()).back();
    expr::vectorize(remainder, lanes, expr::Remainder::ScalarLoop);
    expr::simplify_loops(body_);
    require_alignment(expr::loops_in(nest[0].body()).front(), remainder);
    return nest[0];
  }

  void share_pass(const Loop& pass) {
    const Nest nest = whole_nest(pass);
    Strings combiners;
    for (const Value* next : nest.back().yielded()) combiners.emplace_back(next->producer()->def().short_name());
    const bool is_sum = is_float_sum(pass);
    const Loop whole = flatten(nest, schedule_.is_dense_along_rows);
    if (!schedule_.row_length) schedule_.row_length = trips_of(whole);
    const Loop shared = expr::interleave(whole, thread_size(kLane), thread_size(kLanes));
    for (Value* own : shared.op().results()) {
      Value* total = Builder(*shared.op().next())(expr::kAllReduceOp, {own}, {{kWithAttr, combiners[own->index()]}});
      own->replace_uses_with(total);
      total->producer()->set_operand(0, own);
    }
    // Not every GPU has f64, and a thread has only its share of the row.
    if (is_sum) expr::sum_in_blocks(shared, kTermsInBlock, shared.op().result()->dtype());
  }

  void store_once(ThreadSize number) const {
    for (Operation* op : (kernel_.nest.empty() ? body_ : kernel_.nest[0].body()).snapshot()) {
      if (!op->is(expr::kStoreOp)) continue;
      Builder b(*op);
      const auto store = [&] { return b.create(op->name(), op->operands()).results(); };
      expr::build_if(b, (Scalar(b, thread_size(number)) == 0).value(), store, [] { return Values{}; });
      op->erase();
    }
  }

  /// A thread past the last row may have to join its neighbours' barriers, and so does that row again.
  void take_own_row(bool has_barriers) {
    schedule_.rows = [](const Ints&) { return 1; };
    if (kernel_.nest.empty()) return;
    const Loop loop = kernel_.nest[0];
    schedule_.rows = trips_of(loop);
    Builder b(loop.op());
    const Scalar row(b, thread_size(kRow)), rows(b, expr::trip_count(b, loop));
    const auto trip = [&](Scalar number) {
      return loop.copy_trip(b, (number * static_cast<double>(loop.step())).value(), {});
    };
    if (has_barriers) {
      trip(at_most(row, rows - 1));
    } else {
      expr::build_if(b, (row < rows).value(), [&] { return trip(row); }, [] { return Values{}; });
    }
    loop.op().erase();
  }

  expr::LoopKernel& kernel_;
  Block& body_;
  int64_t vector_bytes_;
  GpuSchedule schedule_;
};

}  // namespace

GpuSchedule schedule_for_gpu(expr::LoopKernel& kernel, int64_t vector_bytes) {
  return Scheduler(kernel, vector_bytes).schedule();
}

}  // namespace pirogue::fused
