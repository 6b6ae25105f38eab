#include "dialects/paddle/export/signature_choice.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "dialects/cf/lists.h"
#include "pir/builder.h"

namespace pirogue::paddle {
namespace {

/// Structural equality of two computations on the same inputs.
class Comparison {
 public:
  bool same(const Values& a, const Values& b) {
    return std::ranges::equal(a, b, [&](const Value* x, const Value* y) { return same(x, y); });
  }

 private:
  bool same(const Value* a, const Value* b) {
    if (a == b || !seen_.emplace(a, b).second) return true;
    const Operation *first = a->producer(), *second = b->producer();
    if (!first || !second || &first->def() != &second->def() || a->index() != b->index() || !first->regions().empty()) {
      return false;
    }
    const auto identity = [](const NamedAttribute& attr) { return attr.value.identity(); };
    return std::ranges::equal(first->attrs(), second->attrs(), {}, identity, identity) &&
           same(first->operands(), second->operands());
  }

  std::set<std::pair<const Value*, const Value*>> seen_;
};

bool is_implied(const Operation& op, const Attributes& implied) {
  if (std::ranges::all_of(implied,
                          [&](const NamedAttribute& attr) { return op.attr(attr.name).str() == attr.value.str(); })) {
    return true;
  }
  Block scratch(op.context());
  Builder b(scratch);
  Operation& variant = b.start(op.name(), op.operands(), op.attrs());
  for (const auto& [name, value] : implied) variant.set_attr(name, value);
  try {
    return Comparison().same(op.def().expand(b, op), op.def().expand(b, variant));
  } catch (const Error&) {
    return false;
  }
}

bool can_hold_operands(const Signature& signature, const Operation& op, Era era) {
  size_t held = 0;
  for (const Signature::Operand& operand : signature.operands) {
    for (const Signature::Slot& slot : operand.slots) {
      const Values values = operands_in(op, slot.name);
      held += values.size();
      if (era == Era::Paddle2) continue;
      if (values.empty() ? operand.attr.empty() && !slot.is_optional
                         : cf::is_list(values[0]->type()) != slot.is_array) {
        return false;
      }
    }
  }
  for (const std::string_view slot : signature.row->inputs) {
    held += is_lod_slot(slot) ? operands_in(op, slot).size() : 0;
  }
  return held == op.operands().size();
}

bool survives_32_bits(const Operation& op, const Attribute& value) {
  const auto fits = [](int64_t number) { return number == static_cast<int32_t>(number); };
  if (value.kind() == Attribute::Kind::Int) return fits(value.as_int());
  if (value.kind() == Attribute::Kind::Ints) return std::ranges::all_of(value.as_ints(), fits);
  if (value.kind() != Attribute::Kind::Float || std::isnan(value.as_float())) return true;
  const Type& result = op.result()->type();
  return round_to(DType::F32, value.as_float()) == value.as_float() ||
         (result.is_tensor() && is_float(result.dtype()) && result.dtype() != DType::F64);
}

bool can_hold_attrs(const Signature& signature, const Operation& op) {
  return std::ranges::all_of(signature.attrs, [&](const Signature::Attr& attr) {
    return attr.inert || !attr.wire.empty() || survives_32_bits(op, op.attr(attr.source));
  });
}

}  // namespace

std::optional<Signature> signature_for(const Operation& op, Era era) {
  if (row_of(op)->spelling.is_read_only || !op.attr(kComplexSlots).as_strings().empty()) return std::nullopt;
  for (Signature& signature : signatures_of(*row_of(op), era)) {
    if (can_hold_operands(signature, op, era) && can_hold_attrs(signature, op) && is_implied(op, signature.implied)) {
      return std::move(signature);
    }
  }
  return std::nullopt;
}

}  // namespace pirogue::paddle
