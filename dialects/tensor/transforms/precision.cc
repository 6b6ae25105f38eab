#include "dialects/tensor/transforms/precision.h"

#include <algorithm>
#include <cmath>

#include "dialects/cf/lists.h"
#include "dialects/cf/ops.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "pir/cleanup.h"
#include "pir/inference.h"
#include "pir/op_view.h"
#include "pir/walk.h"

namespace pirogue::tensor {
namespace {

/// A constant so large, such as an embedding table, is worth narrowing whatever uses it.
constexpr int64_t kLargeWeight = 1 << 12;

/// The precision that an f32 value needs, as a lattice: the join of two is the later.
enum class Level : uint8_t { Either, Half, Full };

/// Whether `value` is an f32 tensor, or a list that holds those or is still empty.
bool holds_f32(const Value* value) {
  const Type& type = cf::is_list(value->type()) ? value->type().parameters()[0] : value->type();
  return type.is_tensor() ? type.dtype() == DType::F32 : cf::is_list(value->type());
}

bool is_cast(const Operation& op) { return op.is(kCastOp); }

/// Visits an f32 tensor in chunks, so that it is never held as doubles.
void for_each_chunk(const Tensor& tensor, const std::function<void(std::span<const double>, int64_t first)>& visit) {
  std::array<double, 1024> chunk{};
  for (int64_t first = 0; first < tensor.size(); first += std::ssize(chunk)) {
    const auto count = static_cast<size_t>(std::min(tensor.size() - first, std::ssize(chunk)));
    load_elements(tensor.dtype(), tensor.data() + first * sizeof(float), count, chunk.data());
    visit({chunk.data(), count}, first);
  }
}

/// Whether nothing overflows, and a lone number such as an epsilon does not vanish.
bool fits_f16(const Tensor& tensor) {
  constexpr double kLargest = 65504, kSmallest = 0x1p-14;
  bool fits = true;
  for_each_chunk(tensor, [&](std::span<const double> chunk, int64_t) {
    for (const double x : chunk) {
      fits &=
          !std::isfinite(x) || x == 0 || (std::abs(x) <= kLargest && (tensor.size() > 1 || std::abs(x) >= kSmallest));
    }
  });
  return fits;
}

Tensor narrowed(const Tensor& tensor, DType half) {
  Tensor result(half, tensor.shape());
  for_each_chunk(tensor, [&](std::span<const double> chunk, int64_t first) {
    store_elements(half, chunk.data(), chunk.size(), result.data() + first * size_of(half));
  });
  return result;
}

/// Gives each value its level. Levels only rise, so sweeping the program until none does reaches a fixed point.
class Levels {
 public:
  Levels(Block& body, DType half) {
    for (const Operation* op : ops_with(Trait::Constant, body)) {
      const Weight* value = op->result()->constant();
      if (!value || !holds_f32(op->result())) continue;
      if (value->size() >= kLargeWeight) raise(op->result(), Level::Half);
      if (half == DType::F16 && !fits_f16(value->load())) raise(op->result(), Level::Full);
    }
    do {
      changed_ = false;
      walk(body, [&](const Operation& op) { visit(op); });
    } while (changed_);
  }

  Level of(const Value* value) const { return levels_.contains(value) ? levels_.at(value) : Level::Either; }

  /// Of an op without regions.
  Level of(const Operation& op) const {
    const bool is_known = op.def().dialect() == kDialect || op.def().dialect() == cf::kDialect;
    if (!is_known || op.has(Trait::Effect) || (op.def().is_sensitive && op.def().is_sensitive(op))) return Level::Full;
    if (is_cast(op)) return Level::Either;
    Level level = op.has(Trait::Product) ? Level::Half : Level::Either;
    for (size_t i = 0; i < op.operands().size(); ++i) {
      const bool counts = op.has(Trait::Product) ? op.operand(i)->constant() != nullptr : !op.def().is_size_operand(i);
      if (counts) level = std::max(level, of(op.operand(i)));
    }
    // All the items of a list have one dtype.
    for (const Value* result : op.results()) level = std::max(level, of(result));
    return level;
  }

 private:
  void raise(const Value* value, Level level) {
    if (!holds_f32(value) || level <= of(value)) return;
    levels_[value] = level;
    changed_ = true;
  }

  // A list cannot be cast, so all its versions have one level.
  void flow(const Value* from, const Value* to) {
    raise(to, of(from));
    if (cf::is_list(from->type())) raise(from, of(to));
  }

  void visit(const Operation& op) {
    if (const auto loop = LoopOp::dyn_cast(&op)) return visit_loop(loop);
    for (const Value* result : op.results()) {
      for (const auto& region : op.regions()) flow(region->terminator().operand(result->index()), result);
    }
    if (!op.regions().empty() || op.has(Trait::Terminator)) return;
    const Level level = of(op);
    for (const Value* result : op.results()) raise(result, level);
    for (const Value* operand : op.operands()) {
      if (cf::is_list(operand->type())) raise(operand, level);
    }
  }

  // The body decides, since a cast of the initial value is paid only once.
  void visit_loop(LoopOp loop) {
    for (const Value* carry : loop.carries()) {
      const Value *initial = loop.initial(carry->index()), *result = loop.result(carry->index());
      if (of(initial) != Level::Full || cf::is_list(initial->type())) flow(initial, carry);
      flow(loop.next(carry->index()), carry);
      // A counter in a half type would soon stop counting.
      if (carry->type().has_rank() && product(carry->type().dims()) == 1 && of(carry) == Level::Half) {
        raise(carry, Level::Full);
      }
      flow(carry, result);
    }
  }

  std::unordered_map<const Value*, Level> levels_;
  bool changed_ = false;
};

/// Inserts a cast wherever an op needs another precision than its operand has.
class Caster {
 public:
  Caster(const Levels& levels, DType half) : levels_(levels), half_(half) {}

  void visit(Operation& op) {
    const Operation* owner = op.has(Trait::Terminator) ? op.parent() : op.has(Trait::Loop) ? &op : nullptr;
    if (owner) {
      const size_t first = op.operands().size() - owner->results().size();
      for (const Value* result : owner->results()) cast_operand(op, first + result->index(), levels_.of(result));
      return;
    }
    const Level level = op.has(Trait::Terminator) ? Level::Full : levels_.of(op);
    // These take any dtype, and give the same whichever it is.
    const bool is_indifferent =
        level != Level::Full && !op.has(Trait::Elementwise) && std::ranges::none_of(op.results(), holds_f32);
    if (is_indifferent || is_cast(op)) return;
    for (size_t i = 0; i < op.operands().size(); ++i) {
      cast_operand(op, i, op.def().is_size_operand(i) ? Level::Full : level);
    }
  }

 private:
  void cast_operand(Operation& op, size_t index, Level level) {
    Value* value = op.operand(index);
    if (!value->type().is_tensor() || !holds_f32(value)) return;
    const bool is_half = !value->constant() && levels_.of(value) == Level::Half;
    if (is_half != (level == Level::Half)) op.set_operand(index, converted(value, is_half ? DType::F32 : half_));
  }

  // Right after the value, where the cast can fuse with its producer and stands in no more loops than that.
  Value* converted(Value* value, DType to) {
    Value*& result = converted_[value];
    if (result) return result;
    Builder b(value->producer() ? *value->producer()->next() : value->block()->front());
    b.set_origin(value->producer() ? value->producer()->describe() : "");
    if (!value->constant()) return result = b(kCastOp, {value}, {{kToAttr, to}});
    result = constant(b, narrowed(value->constant()->load(), to));
    result->set_name(value->name());
    return result;
  }

  const Levels& levels_;
  DType half_;
  std::unordered_map<const Value*, Value*> converted_;
};

}  // namespace

void lower_precision(Program& program, DType half) {
  const Levels levels(program.body(), half);
  Caster caster(levels, half);
  for (Operation* op : all_ops(program.body())) caster.visit(*op);
  infer_types(program.body());
  eliminate_dead_code(program.body());
}

}  // namespace pirogue::tensor
