#include <algorithm>
#include <array>

#include "dialects/tensor/attention.h"
#include "dialects/tensor/flow.h"
#include "dialects/tensor/transforms/raise_transformers.h"
#include "dialects/tensor/transforms/repeated_heads.h"
#include "pir/cleanup.h"
#include "pir/match.h"
#include "pir/walk.h"

namespace pirogue::tensor {
namespace {

using namespace match;

/// A copy of the ops that make `value` from `source`.
Value* rebuilt(Builder& b, Value* value, Value* source) {
  if (value == source) return source;
  ValueMap map;
  map.set(value->producer()->operand(0), rebuilt(b, value->producer()->operand(0), source));
  return b.clone(*value->producer(), map).result();
}

void absorb_repeats(Operation& attention, const SymbolicSizes& sizes) {
  const std::array both = {match_repeated_heads(attention.operand(1), attention.block(), sizes),
                           match_repeated_heads(attention.operand(2), attention.block(), sizes)};
  if (both[0].groups != both[1].groups || attention.attr(kGroupsAttr) != 1 || attention_ranges(attention)) return;
  Builder b(attention);
  const auto copy = [&](bool absorbs) {
    Values operands = attention.operands();
    for (size_t i = 0; i < both.size(); ++i) {
      Value* source = both[i].source;
      operands[i + 1] = !absorbs                               ? rebuilt(b, operands[i + 1], source)
                        : std::ranges::is_sorted(both[i].perm) ? source
                                                               : transpose(b, source, both[i].perm);
    }
    Attributes attributes = attention.attrs();
    if (absorbs) attributes.push_back({kGroupsAttr, both[0].groups});
    return Terms{Term(b, b(kAttentionOp, operands, attributes))};
  };
  Terms actual, assumed;
  for (const RepeatedHeads& heads : both) {
    for (const auto& [axis, list, index] : heads.assumptions) {
      actual.push_back(Term(b, heads.source).size(axis));
      assumed.push_back(Term(b, list).at(index));
    }
  }
  // Where the sizes differ after all, the ops run as they were written.
  const Terms result = actual.empty() ? copy(true)
                                      : cond((actual[0].list(actual) == actual[0].list(assumed)).total(Reduction::Min),
                                             [&] { return copy(true); }, [&] { return copy(false); });
  Value* replacement = result[0];
  replacement->set_name(attention.result()->name());
  attention.result()->replace_uses_with(replacement);
}

void absorb_casts(Operation& attention) {
  Value *keys = nullptr, *values = nullptr;
  if (op(kCastOp, capture(keys))(attention.operand(1)) && op(kCastOp, capture(values))(attention.operand(2)) &&
      is_half(keys->dtype()) && values->dtype() == keys->dtype() && attention.result()->dtype() == DType::F32) {
    attention.set_operand(1, keys);
    attention.set_operand(2, values);
  }
}

/// `value` with all its columns, if it is the first `count` of them, perhaps through element-wise ops with numbers.
Value* unsliced(Builder& b, Value* value, const Dim& count, const SymbolicSizes& sizes) {
  const Operation* op = value->producer();
  if (!op || !value->type().has_rank()) return nullptr;
  if (op->is(kSliceOp)) {
    const auto& end = sizes.facts(op->operand(2)).elements;
    const bool is_prefix = distinct_axes(value->type(), op->attr(kAxesAttr)) == Ints{value->type().rank() - 1} &&
                           op->attr(kStepsAttr) == Ints{1} && known_elements(op->operand(1)) == Ints{0} && end &&
                           provably_equal(end->front(), count);
    return is_prefix ? op->operand(0) : nullptr;
  }
  Values operands = op->operands();
  const auto varies = [](const Value* operand) { return !constant_number(operand); };
  if (!op->def().formula || std::ranges::count_if(operands, varies) != 1) return nullptr;
  Value*& operand = *std::ranges::find_if(operands, varies);
  operand = unsliced(b, operand, count, sizes);
  return operand ? b(op->name(), operands, op->attrs()) : nullptr;
}

// Each layer cuts the mask to its own cache. Without the cut, CSE leaves one mask for them all.
void absorb_slice(Operation& attention, const SymbolicSizes& sizes) {
  const Type& keys = sizes.type(attention.operand(1));
  Builder b(attention);
  Value* bias = attention_bias(attention);
  if (Value* whole = bias && keys.has_rank() ? unsliced(b, bias, keys.dim(-2), sizes) : nullptr) {
    attention.set_operand(3, whole);
    attention.set_attr(kSlicesBiasAttr, true);
  }
}

}  // namespace

void absorb_attention_operands(Program& program) {
  const SymbolicSizes sizes(program.body());
  for (Operation* op : all_ops(program.body())) {
    if (!op->is(kAttentionOp)) continue;
    absorb_slice(*op, sizes);
    absorb_casts(*op);
    absorb_repeats(*op, sizes);
  }
  eliminate_dead_code(program.body());
  for (Operation* op : all_ops(program.body())) {
    if (op->is(kAttentionOp)) absorb_casts(*op);
  }
}

}  // namespace pirogue::tensor
