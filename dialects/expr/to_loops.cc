#include "dialects/expr/to_loops.h"

#include <algorithm>

#include "dialects/expr/elements.h"
#include "dialects/expr/expr.h"
#include "dialects/expr/ops.h"
#include "dialects/expr/scalar.h"
#include "dialects/expr/transforms/simplify.h"

namespace pirogue::expr {
namespace {

OpName combiner_of(const Operation& reduce) {
  const Reduction kind = reduce.attr(kKindAttr);
  return kind == Reduction::Min    ? kMinimumOp
         : kind == Reduction::Max  ? kMaximumOp
         : kind == Reduction::Prod ? kMulOp
                                   : kAddOp;
}

/// Builds the loops over the rows, and within a row one pass for each reduction and for each output that none of
/// those computes. Without a reduction a row is one element.
class NestBuilder {
 public:
  NestBuilder(const Fusion& fusion, const SpecializationOf& specialization_of, Reuse reuse, LoopKernel& kernel)
      : fusion_(fusion),
        reuse_(reuse),
        specialization_of_(specialization_of),
        kernel_(kernel),
        elements_(fusion, specialization_of, kernel),
        b_(elements_.builder()) {
    for (size_t i = fusion.ops.size(); i-- > 0;) assign_pass(*fusion.ops[i]);
  }

  void build() {
    const Value* last = fusion_.ops.back()->result();
    Place at(fusion_.domain.size(), elements_.unit_coordinate());
    loop_over(axes_where(true), last, at, {}, [&](const Values&) { return build_row(at); });
    b_.create(kYieldOp, {});
    for (Block* block = &kernel_.program.body(); kernel_.nest.size() < axes_where(true).size();
         block = &kernel_.nest.back().body()) {
      kernel_.nest.push_back(loops_in(*block).back());
    }
  }

 private:
  /// Whether `value` has more than one element in a row.
  bool fills_row(const Value* value) const { return ones_of(specialization_of_(value)) != fusion_.row; }
  bool runs_along_row(const Operation& op) const {
    return fills_row(op.has(Trait::Reduces) ? op.operand(0) : op.result());
  }

  Ints axes_where(bool between_rows) const {
    Ints axes;
    for (int64_t axis = 0; axis < std::ssize(fusion_.domain); ++axis) {
      if (fusion_.domain[axis] == kDynamic && (fusion_.row[axis] == kDynamic) == between_rows) axes.push_back(axis);
    }
    return axes;
  }

  /// The passes that read `op` at their own indices.
  std::vector<const Operation*> readers_of(const Operation& op) const {
    std::vector<const Operation*> passes;
    for (const Operation* user : fusion_.ops) {
      if (pass_of_.contains(user) && !user->def().element && std::ranges::count(user->operands(), op.result()) > 0) {
        passes.push_back(pass_of_.at(user));
      }
    }
    std::ranges::sort(passes, {}, [&](const Operation* pass) { return std::ranges::find(fusion_.ops, pass); });
    return passes;
  }

  // A pass is identified by its last op. An op belongs to the first pass that needs it.
  void assign_pass(const Operation& op) {
    if (!fusion_.aligned.contains(&op) || !runs_along_row(op)) return;
    const auto readers = fills_row(op.result()) ? readers_of(op) : std::vector<const Operation*>();
    pass_of_[&op] = readers.empty() ? &op : readers.front();
  }

  /// Nests loops over `axes`, with the sizes of `like`. `at` tracks their counters.
  Values loop_over(std::span<const int64_t> axes, const Value* like, Place& at, const Values& initial,
                   const std::function<Values(const Values&)>& body) {
    if (axes.empty()) return elements_.scoped([&] { return body(initial); });
    Value* size = elements_.size(like, axes[0]);
    return build_for(b_, elements_.unit_coordinate().index, size, 1, initial,
                     [&](Value* counter, const Values& carried) {
                       at[axes[0]] = {counter, size};
                       return loop_over(axes.subspan(1), like, at, carried, body);
                     })
        .op()
        .results();
  }

  Values build_row(const Place& row) {
    for (const Operation* op : fusion_.ops) {
      if (!fusion_.aligned.contains(op)) continue;
      if (pass_of_.contains(op) && pass_of_.at(op) == op) build_pass(*op, row);
      if (fills_row(op->result())) continue;
      elements_.read(op->result(), row);
      elements_.store_if_output(op->result(), row);
    }
    return {};
  }

  void build_pass(const Operation& last, const Place& row) {
    const bool reduces = !fills_row(last.result());
    const Value* like = reduces ? last.operand(0) : last.result();
    const Ints axes = axes_where(false);
    Scalar count(b_, elements_.unit_coordinate().size);
    for (const int64_t axis : axes) count = count * Scalar(b_, elements_.size(like, axis));
    if (reuse_ == Reuse::KeptInBuffer) allocate_for(last, count);

    const DType dtype = wide(like->dtype());
    Values totals;
    if (reduces) {
      totals = {constant(b_, identity_of(*meaning_named(b_.context(), combiner_of(last).short_name()), dtype))};
    }
    Place at = row;
    totals = loop_over(axes, like, at, totals, [&](const Values& carried) {
      build_element(last, at, axes);
      return reduces ? Values{b_(combiner_of(last), {carried[0], elements_.read(like, at)})} : Values{};
    });
    if (!reduces) return;
    const Scalar total = gives_index(last) ? first_index(like, {b_, totals[0]}, row) : Scalar(b_, totals[0]);
    elements_.remember(last.result(), row,
                       (last.attr(kKindAttr) == Reduction::Mean ? total / count.cast(dtype) : total).value());
  }

  /// One more pass over the row, for the lowest index at which `x` is `extreme`. A NaN is the extreme, and equals
  /// nothing.
  Scalar first_index(const Value* x, Scalar extreme, Place at) {
    const Ints axes = axes_where(false);
    const Scalar size(b_, elements_.size(x, axes[0]));
    const auto trip = [&](const Values& lowest) {
      const Scalar element(b_, elements_.read(x, at)), index(b_, at[axes[0]].index);
      return Values{minimum({b_, lowest[0]}, select((element == extreme) | is_nan(element), index, size)).value()};
    };
    return {b_, loop_over(axes, x, at, {(size - 1).value()}, trip)[0]};
  }

  void allocate_for(const Operation& pass, Scalar count) {
    for (const Operation* op : fusion_.ops) {
      if (!pass_of_.contains(op) || pass_of_.at(op) != &pass || !fills_row(op->result())) continue;
      const auto readers = readers_of(*op);
      if (!readers.empty() && readers.back() != &pass) {
        kept_[op] = b_(kAllocOp, {count.value()}, {{kDtypeAttr, wide(op->result()->dtype())}});
      }
    }
  }

  void build_element(const Operation& pass, const Place& at, const Ints& axes) {
    Place in_row;
    for (const int64_t axis : axes) in_row.push_back(at[axis]);
    for (const Operation* op : fusion_.ops) {
      if (!pass_of_.contains(op) || !fills_row(op->result())) continue;
      if (pass_of_.at(op) == &pass) {
        Value* element = elements_.read(op->result(), at);
        if (kept_.contains(op)) b_.create(kStoreOp, {kept_.at(op), elements_.offset_of(in_row), element});
        elements_.store_if_output(op->result(), at);
      } else if (kept_.contains(op) && std::ranges::count(readers_of(*op), &pass) > 0) {
        elements_.remember(op->result(), at, b_(kLoadOp, {kept_.at(op), elements_.offset_of(in_row)}));
      }
    }
  }

  const Fusion& fusion_;
  Reuse reuse_;
  const SpecializationOf& specialization_of_;
  LoopKernel& kernel_;
  Elements elements_;
  Builder& b_;
  std::unordered_map<const Operation*, const Operation*> pass_of_;
  std::unordered_map<const Operation*, Value*> kept_;
};

}  // namespace

LoopKernel to_loops(const Fusion& fusion, const SpecializationOf& specialization_of, Context& context, Reuse reuse) {
  LoopKernel kernel = {Program(context)};
  NestBuilder(fusion, specialization_of, reuse, kernel).build();
  simplify_loops(kernel.program.body());
  return kernel;
}

}  // namespace pirogue::expr
