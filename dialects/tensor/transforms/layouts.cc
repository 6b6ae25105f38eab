#include "dialects/tensor/transforms/layouts.h"

#include <algorithm>
#include <utility>

#include "dialects/tensor/op_views.h"
#include "dialects/tensor/tensor.h"
#include "dialects/tensor/window.h"
#include "pir/rewriter.h"

namespace pirogue::tensor {
namespace {

const Ints* permutation_of(const Value* value) {
  const auto transpose = TransposeOp::producer_of(value);
  return transpose && transpose.input()->type().has_rank() ? &transpose.perm() : nullptr;
}

/// The axes of size 1 before and after a transpose, if it moves no others.
std::optional<std::pair<Ints, Ints>> moved_ones(const Type& type, const Ints& perm) {
  Ints others, before, after;
  for (int64_t i = 0; i < std::ssize(perm); ++i) {
    const bool is_one = type.dim(perm[i]) == 1;
    (is_one ? before : others).push_back(perm[i]);
    if (is_one) after.push_back(i);
  }
  return std::ranges::is_sorted(others) ? std::optional(std::pair(before, after)) : std::nullopt;
}

/// `type`, with leading axes of size 1 up to the rank of `perm`.
Type with_rank_of(const Ints& perm, const Type& type) {
  Dims dims = type.dims();
  dims.insert(dims.begin(), perm.size() - dims.size(), 1);
  return type.with_dims(std::move(dims));
}

/// Whether the inverse of the transpose `perm` is free on `value`: it cancels, is already there, folds, or is a view.
bool is_free_to_undo(const Value* value, const Ints& perm) {
  if (const Ints* own = permutation_of(value)) return *own == perm;
  const auto undoes = [&](const Use& use) {
    const auto transpose = TransposeOp::dyn_cast(use.user);
    return transpose && transpose.perm() == inverse(perm);
  };
  if (value->type().has_rank() && std::ranges::any_of(value->uses(), undoes)) return true;
  const Type& type = value->type();
  return type.has_rank() && type.rank() <= std::ssize(perm) &&
         (value->constant() || moved_ones(with_rank_of(perm, type), inverse(perm)));
}

Value* undo(Builder& b, Value* value, const Ints& perm) {
  if (permutation_of(value) && *permutation_of(value) == perm) return TransposeOp::producer_of(value).input();
  if (product(value->type().dims()) == 1) return value;
  Value* whole = unsqueeze(b, value, iota(0, std::ssize(perm) - value->type().rank()));
  const auto ones = value->constant() ? std::nullopt : moved_ones(whole->type(), inverse(perm));
  return ones ? unsqueeze(b, squeeze(b, whole, ones->first), ones->second) : transpose(b, whole, inverse(perm));
}

/// Whether, after ops that commute with it, the inverse of the transpose `perm` takes `value` to a channels-last op.
bool leads_to_channels_last(const Value* value, const Ints& perm) {
  constexpr size_t kMaxVisited = 32;
  const auto is_channels_last = [](const Use& use) {
    return use.user->has_attr(kLayoutAttr) && use.user->attr(kLayoutAttr) == kChannelsLast;
  };
  std::vector<const Value*> visited = {value};
  for (size_t i = 0; i < std::min(visited.size(), kMaxVisited); ++i) {
    for (const Use& use : visited[i]->uses()) {
      const Operation& user = *use.user;
      if (const auto transpose = TransposeOp::dyn_cast(use.user)) {
        if (transpose.perm() == inverse(perm) && std::ranges::any_of(user.result()->uses(), is_channels_last)) {
          return true;
        }
      } else if (user.has(Trait::Elementwise | Trait::AlongAxes) &&
                 std::ranges::count(visited, user.results()[0]) == 0) {
        visited.push_back(user.results()[0]);
      }
    }
  }
  return false;
}

Attributes with_axes_undone(const Operation& op, const Ints& perm) {
  const auto before = [&](int64_t axis) { return perm[op.result()->type().axis(axis)]; };
  Attributes attributes = op.attrs();
  for (auto& [name, value] : attributes) {
    if (name == std::string_view(kAxisAttr)) value = before(value.as_int());
    if (name != std::string_view(kAxesAttr)) continue;
    Ints axes = value.as_ints();
    std::ranges::transform(axes, axes.begin(), before);
    value = axes;
  }
  return attributes;
}

bool sink_below(Rewriter& b, const Operation& op) {
  const auto transposed = std::ranges::find_if(op.operands(), permutation_of);
  if (transposed == op.operands().end() || op.def().is_size_operand(transposed - op.operands().begin())) return false;
  const Ints perm = *permutation_of(*transposed);
  Values operands = op.operands();
  // One operand may get a transpose in the place of the one that goes, if that will cancel further on.
  bool may_pay = (*transposed)->sole_user();
  for (size_t i = 0; i < operands.size(); ++i) {
    if (op.def().is_size_operand(i) || is_free_to_undo(operands[i], perm)) continue;
    const Type& type = operands[i]->type();
    if (!std::exchange(may_pay, false) || !type.has_rank() || type.rank() != std::ssize(perm) ||
        !leads_to_channels_last(op.results()[0], perm)) {
      return false;
    }
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!op.def().is_size_operand(i)) operands[i] = undo(b, operands[i], perm);
  }
  Values results = b.create(op.name(), operands, with_axes_undone(op, perm)).results();
  for (Value*& result : results) result = transpose(b, result, perm);
  return b.replace(results);
}

bool sink_below_squeeze(Rewriter& b, const Operation& op) {
  const Ints* perm = permutation_of(op.operand(0));
  const Ints& axes = op.attr(kAxesAttr);
  if (!perm || axes.empty() || op.attr(kOnlyOnesAttr) || !op.operand(0)->sole_user()) return false;
  Ints gone, kept;
  for (const int64_t axis : axes) gone.push_back((*perm)[op.operand(0)->type().axis(axis)]);
  for (const int64_t axis : *perm) {
    if (std::ranges::count(gone, axis) == 0) {
      kept.push_back(axis - std::ranges::count_if(gone, [&](int64_t each) { return each < axis; }));
    }
  }
  Value* x = TransposeOp::producer_of(op.operand(0)).input();
  const auto is_one = [&](int64_t axis) { return x->type().dim(axis) == 1; };
  return std::ranges::all_of(gone, is_one) && gone.size() + kept.size() == perm->size() &&
         b.replace(transpose(b, squeeze(b, x, gone), kept));
}

bool measure_before_transpose(Rewriter& b, const Operation& shape) {
  const Ints* perm = permutation_of(shape.operand(0));
  return perm && b.replace(sizes_of(b, TransposeOp::producer_of(shape.operand(0)).input(), *perm));
}

bool transpose_to_view(Rewriter& b, TransposeOp transpose) {
  Value* x = transpose.input();
  const auto ones = x->type().has_rank() ? moved_ones(x->type(), transpose.perm()) : std::nullopt;
  return ones && b.replace(unsqueeze(b, squeeze(b, x, ones->first), ones->second));
}

}  // namespace

void make_channels_last(Program& program, const std::function<bool(const Operation&)>& prefers) {
  const auto has_layout = [](const OpDef& def) {
    return std::ranges::count(def.attrs, std::string_view(kLayoutAttr), &AttrDef::name) > 0;
  };
  const auto convert = [&](Rewriter& b, const Operation& op) {
    if (op.attr(kLayoutAttr) != kChannelsFirst || !prefers(op)) return false;
    Ints perm = iota(0, op.result()->type().rank());
    std::rotate(perm.begin() + 1, perm.begin() + 2, perm.end());
    Values operands = op.operands();
    for (size_t i = 0; i < image_operand_count(op); ++i) operands[i] = transpose(b, operands[i], perm);
    Attributes attributes = op.attrs();
    attributes.push_back({kLayoutAttr, kChannelsLast});
    Value* result = b(op.name(), operands, attributes);
    return b.replace(op.is(kConvFilterGradientOp) ? result : transpose(b, result, inverse(perm)));
  };
  apply_patterns(program.body(), {RootedPattern(has_layout, convert)});
}

void sink_transposes(Program& program) {
  const auto merge = [](Rewriter& b, Operation& op) { return op.def().simplify(b, op); };
  apply_patterns(program.body(), {{kTransposeOp, merge},
                                  {Trait::Elementwise | Trait::AlongAxes, sink_below},
                                  {kSqueezeOp, sink_below_squeeze},
                                  {kShapeOp, measure_before_transpose}});
  apply_patterns(program.body(), {transpose_to_view});
}

}  // namespace pirogue::tensor
