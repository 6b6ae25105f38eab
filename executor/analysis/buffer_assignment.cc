#include "executor/analysis/buffer_assignment.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "dialects/cf/ops.h"
#include "dialects/kernel/ops.h"
#include "executor/analysis/buffer_pool.h"
#include "executor/analysis/timeline.h"
#include "pir/walk.h"

namespace pirogue {
namespace {

/// Values that follow one another in the same memory.
struct Lifetime {
  size_t begin, end;
  double typical_bytes;
  std::vector<const Value*> values;
  std::vector<size_t> reads;
};

bool is_read_after(const Value& value, const Operation& call, const Operation& writer) {
  return std::ranges::any_of(value.uses(), [&](const Use& use) {
    if (use.user->is(cf::kSetStateOp)) return false;
    if (use.user->has(Trait::View) && is_read_after(*use.user->result(), call, writer)) return true;
    const Operation& reader = *call.block().ancestor_of(*use.user);
    return &reader == &call ? writer.is_before(*use.user) : call.is_before(reader);
  });
}

/// Whether the next value of a `cf.set_state` can be computed in its variable's own memory.
bool is_updated_in_place(const Operation& set_state) {
  const Value* next = set_state.operand(1);
  const Operation* call = next->producer(kernel::kCallOp);
  const auto sets = [](const Use& use) { return use.user->is(cf::kSetStateOp); };
  if (!call || std::ranges::count_if(next->uses(), sets) > 1) return false;
  const Operation* commit = call;
  while (commit && (commit->is(kernel::kCallOp) || commit->has(Trait::Constant))) commit = commit->previous();
  if (!commit || !commit->is(kernel::kCommitOp)) return false;
  return !is_read_after(*set_state.operand(0), *call, *call->region().terminator().operand(next->index())->producer());
}

class LifetimeFinder {
 public:
  explicit LifetimeFinder(Block& body) : timeline_(body) {
    for (Operation* op : timeline_.ops()) {
      for (const Value* value : direct_reads(*op)) read(value, last_moment_of_use(*value, *op));
      define_results(*op);
    }
    for (const Operation* loop : ops_with(Trait::Loop, body)) {
      for (const Value* argument : loop->region().arguments()) build_next_in_place_of(*argument, *loop);
    }
    for (const Operation& op : body) {
      if (op.is(cf::kSetStateOp) && is_updated_in_place(op)) join(op.operand(1), op.operand(0));
    }
    std::erase_if(lifetimes_, [](const Lifetime& lifetime) { return lifetime.values.empty(); });
  }

  /// In order of their beginning.
  std::vector<Lifetime> take() && { return std::move(lifetimes_); }

 private:
  /// A loop that captures a value needs it until its last trip.
  size_t last_moment_of_use(const Value& value, const Operation& user) const {
    size_t moment = timeline_.begin(user);
    for (const Operation* op = &user; &op->block() != value.block(); op = op->parent()) {
      if (op->parent()->has(Trait::Loop)) moment = timeline_.end(*op->parent());
    }
    return moment;
  }

  void extend(const Value* value, size_t moment) {
    const auto found = lifetime_of_.find(value);
    if (found != lifetime_of_.end()) lifetimes_[found->second].end = std::max(lifetimes_[found->second].end, moment);
  }

  void read(const Value* value, size_t moment) {
    extend(value, moment);
    if (lifetime_of_.contains(value)) lifetimes_[lifetime_of_.at(value)].reads.push_back(moment);
  }

  /// Lets a carry's next value use the carry's buffer, if the trip is done with the old value by then.
  void build_next_in_place_of(const Value& argument, const Operation& loop) {
    const Value* yielded = loop.region().terminator().operand(argument.index() + 1);
    if (!lifetime_of_.contains(&argument) || !lifetime_of_.contains(yielded)) return;
    const size_t index = lifetime_of_.at(&argument);
    Lifetime &carry = lifetimes_[index], &next = lifetimes_[lifetime_of_.at(yielded)];
    const auto overlaps = [&](size_t moment) { return moment >= next.begin && moment <= timeline_.end(loop); };
    if (next.begin <= timeline_.begin(loop) || std::ranges::any_of(carry.reads, overlaps)) return;
    carry.reads.insert(carry.reads.end(), next.reads.begin(), next.reads.end());
    join(yielded, &argument);
  }

  void join(const Value* next, const Value* old) {
    for (const Value* value : std::exchange(lifetimes_[lifetime_of_.at(next)].values, {})) follow(value, old);
  }

  void follow(const Value* value, const Value* source) {
    const auto found = lifetime_of_.find(source);
    if (found == lifetime_of_.end()) return;
    const size_t index = found->second;
    lifetime_of_[value] = index;
    lifetimes_[index].values.push_back(value);
  }

  void define_results(Operation& op) {
    if (op.has(Trait::Constant)) return;
    for (const Value* result : op.results()) {
      const size_t i = result->index();
      if (op.has(Trait::Loop)) {
        follow(result, op.operand(i + 1));
        follow(op.region().argument(i), op.operand(i + 1));
      } else if (i == 0 && (op.has(Trait::View) || in_place_update(op))) {
        follow(result, direct_reads(op)[0]);
      } else {
        lifetime_of_[result] = lifetimes_.size();
        lifetimes_.push_back({timeline_.begin(op), 0, typical_bytes(result->type()), {result}});
      }
      extend(result, timeline_.end(op));
    }
  }

  Timeline timeline_;
  std::vector<Lifetime> lifetimes_;
  std::unordered_map<const Value*, size_t> lifetime_of_;
};

}  // namespace

BufferAssignment::BufferAssignment(const Program& program) : on_device_(kernel::values_on_device(program.body())) {
  struct MemorySpace {
    BufferPool pool;
    /// The program's number for each of the pool's buffers.
    std::vector<size_t> numbers;
    std::multimap<size_t, size_t> busy_until;
  };
  std::array<MemorySpace, 2> spaces;
  for (const Lifetime& lifetime : LifetimeFinder(program.body()).take()) {
    const bool on_device = is_on_device(lifetime.values.front());
    size_t number = buffer_count();
    if (!lifetime.values.front()->producer(cf::kStateOp)) {
      auto& [pool, numbers, busy_until] = spaces[on_device];
      while (!busy_until.empty() && busy_until.begin()->first < lifetime.begin) {
        pool.give_back(busy_until.extract(busy_until.begin()).mapped());
      }
      const size_t buffer = pool.take(lifetime.typical_bytes);
      busy_until.emplace(lifetime.end, buffer);
      if (buffer == numbers.size()) numbers.push_back(number);
      number = numbers[buffer];
    }
    if (number == buffer_count()) is_on_device_.push_back(on_device);
    for (const Value* value : lifetime.values) buffers_[value] = number;
  }
}

std::optional<size_t> BufferAssignment::buffer_of(const Value* value) const {
  const auto found = buffers_.find(value);
  return found == buffers_.end() ? std::nullopt : std::optional(found->second);
}

void BufferAssignment::annotate(Program& program) const {
  walk(program.body(), [&](Operation& op) {
    if (!op.has_attr(kBuffersAttr)) return;
    Ints buffers;
    for (const Value* result : op.results()) buffers.push_back(static_cast<int64_t>(buffers_.at(result)));
    op.set_attr(kBuffersAttr, buffers);
  });
}

}  // namespace pirogue
