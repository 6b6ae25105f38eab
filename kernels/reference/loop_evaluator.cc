#include "kernels/reference/loop_evaluator.h"

#include <algorithm>

#include "dialects/expr/ops.h"
#include "dialects/expr/statements.h"
#include "kernels/reference/register.h"

namespace pirogue::reference {
namespace {

int64_t count_of(const Value* value) { return std::max<int64_t>(expr::lanes_of(value), 1); }

class LoopEvaluator {
 public:
  LoopEvaluator(const Block& kernel, const std::vector<Tensor>& buffers, const Ints& sizes) : sizes_(sizes) {
    for (const Value* input : kernel.arguments()) buffers_[input] = buffers.at(input->index());
  }

  /// Gives what the block yields.
  std::vector<Register> run(Block& block) {
    for (Operation& op : block) {
      if (!op.has(Trait::Terminator) && !has_returned_) run(op);
    }
    return read(block.terminator().operands());
  }

 private:
  Register& at(const Value* value) {
    return registers_.try_emplace(value, value->dtype(), count_of(value)).first->second;
  }
  int64_t& integer(const Value* value, int64_t lane = 0) { return at(value).integers[lane]; }

  std::vector<Register> read(const Values& values) {
    std::vector<Register> contents;
    for (const Value* value : values) contents.push_back(at(value));
    return contents;
  }

  void write(const Values& values, const std::vector<Register>& contents) {
    for (size_t i = 0; i < values.size(); ++i) at(values[i]) = contents[i];
  }

  void run(Operation& op) {
    if (op.is(expr::kForOp)) return run_loop(expr::Loop(op));
    if (op.is(expr::kIfOp)) return write(op.results(), run(op.region(integer(op.operand(0)) ? 0 : 1)));
    if (op.is(expr::kLoadOp) || op.is(expr::kStoreOp)) return access(op, op.is(expr::kStoreOp));
    if (op.is(expr::kPrefetchOp)) return;
    if (op.is(expr::kShuffleOp)) return shuffle(op);
    if (op.is(expr::kDotOp)) return dot(op);
    if (op.is(expr::kReduceOp)) return reduce(op);
    if (op.is(expr::kSplatOp) || op.is(expr::kRampOp)) return splat_or_ramp(op);
    if (op.is(expr::kSizeOp)) {
      integer(op.result()) = sizes_.at(op.attr(kIndexAttr));
    } else if (op.is(expr::kWhileOp)) {
      while (run(op.region())[0].integers[0] && !has_returned_) continue;
    } else if (op.is(expr::kReturnOp)) {
      has_returned_ = true;
    } else if (op.is(expr::kPollOp)) {
      at(op.result()).load(buffers_.at(op.operand(0)).data(), 1, 1);
    } else if (op.is(expr::kAllocaOp)) {
      buffers_[op.result()] = Tensor(op.result()->dtype(), {op.attr(kCountAttr)});
    } else if (op.is(expr::kAllocOp)) {
      buffers_[op.result()] = Tensor(op.result()->dtype(), {integer(op.operand(0))});
    } else {
      const auto operand = [&](size_t i) -> const Register& {
        return at(op.operands().empty() ? op.result() : op.operand(std::min(i, op.operands().size() - 1)));
      };
      LaneOp(op).apply(operand(0), operand(1), operand(2), at(op.result()), count_of(op.result()));
    }
  }

  void run_loop(const expr::Loop& loop) {
    std::vector<Register> carried = read(loop.initial());
    for (int64_t i = integer(loop.begin()); i < integer(loop.end()); i += loop.step()) {
      integer(loop.counter()) = i;
      write(loop.carried(), carried);
      carried = run(loop.body());
    }
    write(loop.op().results(), carried);
  }

  void access(const Operation& op, bool stores) {
    const Tensor& buffer = buffers_.at(op.operand(0));
    Register& value = at(stores ? op.operand(2) : op.result());
    const Value* mask = op.operands().size() > (stores ? 3 : 2) ? op.operands().back() : nullptr;
    for (int64_t lane = 0; lane < count_of(op.operand(1)); ++lane) {
      Register element(value.dtype, 1);
      if (!mask || integer(mask, lane)) {
        const int64_t index = integer(op.operand(1), lane);
        if (index < 0 || index >= buffer.size()) fail("{} at {}, in a buffer of {}", op.name(), index, buffer.size());
        std::byte* address = buffer.data() + index * size_of(value.dtype);
        element.set_lane(0, value, lane);
        stores ? element.store(address, 1) : element.load(address, 1, 1);
      }
      if (!stores) value.set_lane(lane, element, 0);
    }
  }

  void shuffle(const Operation& op) {
    const Ints& perm = op.attr(kPermAttr);
    for (int64_t lane = 0; lane < std::ssize(perm); ++lane) {
      at(op.result()).set_lane(lane, at(op.operand(0)), perm[lane]);
    }
  }

  void dot(const Operation& op) {
    for (int64_t lane = 0; lane < count_of(op.result()); ++lane) {
      const auto product = [&](int byte) {
        return wrap_to(op.attr(kDtypeAttr), integer(op.operand(1), lane) >> 8 * byte) *
               wrap_to(DType::I8, integer(op.operand(2), lane) >> 8 * byte);
      };
      const int64_t sum = integer(op.operand(0), lane), low = product(0) + product(1), high = product(2) + product(3);
      const int64_t halves = wrap_to(DType::U16, sum + low) + ((sum >> 16) + high) * (1 << 16);
      integer(op.result(), lane) = wrap_to(DType::I32, op.attr(kPartialAttr) ? halves : sum + low + high);
    }
  }

  void reduce(const Operation& op) {
    Register lower = at(op.operand(0)), upper = lower;
    for (int64_t half = count_of(op.operand(0)) / 2; half > 0; half /= 2) {
      for (int64_t lane = 0; lane < half; ++lane) upper.set_lane(lane, lower, half + lane);
      LaneOp(op).apply(lower, upper, upper, lower, half);
    }
    at(op.result()).set_lane(0, lower, 0);
  }

  void splat_or_ramp(const Operation& op) {
    for (int64_t lane = 0; lane < count_of(op.result()); ++lane) {
      at(op.result()).set_lane(lane, at(op.operand(0)), 0);
      if (!op.is(expr::kRampOp)) continue;
      int64_t& index = integer(op.result(), lane);
      index = static_cast<int64_t>(static_cast<uint64_t>(integer(op.operand(1))) * lane + index);
    }
  }

  const Ints& sizes_;
  bool has_returned_ = false;
  std::unordered_map<const Value*, Tensor> buffers_;
  std::unordered_map<const Value*, Register> registers_;
};

}  // namespace

void evaluate_loops(const Program& kernel, const std::vector<Tensor>& buffers, const Ints& sizes) {
  LoopEvaluator(kernel.body(), buffers, sizes).run(kernel.body());
}

}  // namespace pirogue::reference
