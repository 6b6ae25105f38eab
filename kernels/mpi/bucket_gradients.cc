#include "kernels/mpi/bucket_gradients.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "kernels/mpi/average_gradients.h"
#include "kernels/mpi/dialect.h"
#include "kernels/mpi/ops.h"
#include "pir/walk.h"

namespace pirogue::mpi {
namespace {

/// Large enough to amortise an all-reduce's latency, and small enough that the first starts early.
constexpr size_t kBucketBytes = size_t{4} << 20;

using Ops = std::vector<Operation*>;

/// A gradient of dynamic size counts as a full bucket.
size_t bytes_of(const Value& gradient) {
  const auto shape = gradient.type().static_shape();
  return shape ? checked_byte_size(gradient.dtype(), *shape) : kBucketBytes;
}

/// Moves each `ranks.mean` up to just after its gradient.
void hoist_means(Block& body) {
  for (Operation* op : body.snapshot()) {
    if (!op->is(kMeanOp)) continue;
    const Operation* producer = op->operand(0)->producer();
    Operation& successor = producer ? *producer->next() : body.front();
    if (&successor != op) op->move_before(successor);
  }
}

/// Sinks the transitive users of each mean, as far as the first of them that has an effect.
void sink_users(Block& body) {
  std::unordered_set<const Operation*> pending;
  Ops deferred;
  for (Operation* op : body.snapshot()) {
    const bool depends =
        std::ranges::any_of(values_read(*op), [&](const Value* value) { return pending.contains(value->producer()); });
    if (op->has(Trait::Terminator) || (depends && has_effect(*op))) {
      for (Operation* user : deferred) user->move_before(*op);
      deferred.clear();
      pending.clear();
    } else if (depends) {
      deferred.push_back(op);
      pending.insert(op);
    }
    if (op->is(kMeanOp)) pending.insert(op);
  }
}

class Buckets {
 public:
  void visit(Operation& op) {
    for (const Value* value : values_read(op)) {
      if (!value->producer(kMeanOp)) continue;
      const auto open = open_.find(value->dtype());
      if (open != open_.end() && std::ranges::count(open->second.means, value->producer()) > 0) close(open->second);
    }
    if (!op.is(kMeanOp)) return;
    Open& bucket = open_[op.result()->dtype()];
    bucket.means.push_back(&op);
    bucket.bytes += bytes_of(*op.result());
    // Close after adding, or a bias between two large weights would get a bucket of its own.
    if (bucket.bytes >= kBucketBytes || bucket.means.size() == kMaxInBucket) close(bucket);
  }

  std::vector<Ops> take() && {
    for (auto& [dtype, bucket] : open_) close(bucket);
    return std::move(closed_);
  }

 private:
  struct Open {
    Ops means;
    size_t bytes = 0;
  };

  void close(Open& bucket) {
    if (!bucket.means.empty()) closed_.push_back(std::move(bucket.means));
    bucket = {};
  }

  std::map<DType, Open> open_;
  std::vector<Ops> closed_;
};

Operation& first_user(const Ops& means) {
  Block& body = means.front()->block();
  Operation* first = &body.terminator();
  for (const Operation* mean : means) {
    for (const Use& use : mean->result()->uses()) {
      Operation* user = body.ancestor_of(*use.user);
      if (user->is_before(*first)) first = user;
    }
  }
  return *first;
}

void replace_by_exchange(const Ops& means) {
  Values gradients;
  for (const Operation* mean : means) gradients.push_back(mean->operand(0));
  Builder at_start(*means.back());
  at_start.set_origin({});
  Values operands = {at_start(kStartOp, gradients)};
  for (Value* gradient : gradients) {
    const auto shape = gradient->type().static_shape();
    operands.push_back(shape ? tensor::sizes(at_start, *shape) : at_start(tensor::kShapeOp, {gradient}));
  }

  Builder at_wait(first_user(means));
  at_wait.set_origin({});
  const Operation& wait = at_wait.create(kWaitOp, operands, {{kDtypeAttr, gradients.front()->dtype()}});
  for (Value* result : wait.results()) {
    Operation& mean = *means[result->index()];
    result->set_name(mean.result()->name());
    mean.result()->replace_uses_with(result);
    mean.erase();
  }
}

}  // namespace

void bucket_gradients(Program& program) {
  require_training(program);
  Block& body = program.body();
  hoist_means(body);
  sink_users(body);
  Buckets buckets;
  for (Operation& op : body) buckets.visit(op);
  for (const Ops& means : std::move(buckets).take()) replace_by_exchange(means);
}

}  // namespace pirogue::mpi
