#include "dialects/paddle/lowering.h"

#include <algorithm>

#include "dialects/cf/cf.h"
#include "dialects/tensor/ops.h"
#include "support/text.h"

namespace pirogue::paddle {
namespace {

using AxisLowering = std::function<Values(Builder&, int64_t)>;

Values branch_on_axis(Builder& b, Value* axis, std::span<const int64_t> choices, const AxisLowering& lower) {
  if (choices.size() == 1) return lower(b, choices[0]);
  Value* is_first = b(tensor::kEqualOp, {axis, tensor::scalar(b, DType::I64, static_cast<double>(choices[0]))});
  return cf::build_if(
             b, is_first, [&](Builder& inner) { return lower(inner, choices[0]); },
             [&](Builder& inner) { return branch_on_axis(inner, axis, choices.subspan(1), lower); })
      .results();
}

bool accepts_axis(Context& context, const AxisLowering& lower, int64_t axis) {
  Block scratch(context);
  Builder b(scratch);
  try {
    lower(b, axis);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Lowering::Lowering(const Builder& builder, const Operation& op) : Builder(builder), op_(op) {
  const Strings& slots = attr("slots").as_strings();
  if (slots.empty() ? op.operands().size() > row().inputs.size() : slots.size() != op.operands().size()) {
    fail("{} operands do not fit the slots {}", op.operands().size(), slots.empty() ? join(row().inputs) : join(slots));
  }
  for (const std::string& slot : slots) {
    if (std::ranges::count(row().inputs, slot) == 0) fail("the input {} is not supported", quote(slot));
  }
}

Value* Lowering::optional_input(std::string_view slot) const {
  const Values values = inputs(slot);
  if (values.size() > 1) fail("the input {} takes one tensor, found {}", slot, values.size());
  return values.empty() ? nullptr : values[0];
}

Value* Lowering::input(std::string_view slot) const {
  Value* value = optional_input(slot);
  if (!value) fail("the input {} is missing", slot);
  return value;
}

void Lowering::refuse(std::string_view attr_name) const {
  fail("{} = {} is not supported", attr_name, attr(attr_name));
}

Value* Lowering::optional_sizes(Slots slots) {
  for (const std::string_view slot : slots) {
    Values parts = inputs(slot);
    if (parts.empty()) continue;
    for (Value*& part : parts) {
      // Each part of a list has one element, even if its type does not show it.
      part = parts.size() > 1 ? reshape(part, {1}) : (*this)(tensor::kFlattenOp, {part});
      if (part->dtype() != DType::I64) {
        part = (*this)(tensor::kCastOp, {part}, {{kToAttr, DType::I64}, {kOfSizesAttr, true}});
      }
    }
    return (*this)(tensor::kConcatOp, parts);
  }
  return nullptr;
}

Value* Lowering::sizes(std::string_view attr_name, Slots slots) {
  for (const Slots& candidates : {slots, Slots{attr_name}}) {
    if (Value* given = optional_sizes(candidates)) return given;
  }
  return tensor::sizes(*this, attr(attr_name).converted_to(Kind::Ints).as_ints());
}

Value* Lowering::scalar(DType dtype, std::string_view attr_name, std::string_view slot) {
  Value* given = optional_input(slot);
  return given ? tensor::cast(*this, reshape(given, {}), dtype) : tensor::scalar(*this, dtype, real(attr_name));
}

Value* Lowering::element(Value* list, int64_t index) {
  return (*this)(tensor::kGatherOp, {list, tensor::scalar(*this, DType::I64, static_cast<double>(index))});
}

int64_t Lowering::count_of(const Value* list) {
  const Dim& count = list->type().dim(0);
  if (!count.is_constant() || count.value() > int64_t{kMaxRank}) fail("a list of {} sizes is not supported", count);
  return count.value();
}

Ints Lowering::known(const Value* list, std::string_view what) {
  const auto values = tensor::known_elements(list);
  if (!values) fail("{} from a tensor that is not known before the run is not supported", what);
  return *values;
}

Values Lowering::for_axis(Value* axis, const std::function<int64_t()>& rank, const AxisLowering& lower) {
  axis = reshape(axis, {});
  if (const auto& elements = axis->facts().elements; elements && elements->front().is_constant()) {
    return lower(*this, elements->front().value());
  }
  Ints choices = tensor::iota(0, rank());
  std::erase_if(choices, [&](int64_t choice) { return !accepts_axis(context(), lower, choice); });
  if (choices.empty()) return lower(*this, 0);
  Value* wrapped = (*this)(tensor::kGatherOp, {tensor::sizes(*this, tensor::iota(0, rank())), axis});
  Value* is_choice =
      tensor::reduce(*this, Reduction::Max, (*this)(tensor::kEqualOp, {wrapped, tensor::sizes(*this, choices)}), {});
  Values results = branch_on_axis(*this, wrapped, choices, lower);
  for (Value*& result : results) {
    result = tensor::checked(*this, result, is_choice, "the operands do not fit the axis");
  }
  return results;
}

bool is_channels_last(const Lowering& l, std::string_view attr_name) {
  const std::string& format = l.text(attr_name);
  if (format == "NHWC" || format == "NDHWC" || format == "NLC" || format == "NWC") return true;
  if (!format.starts_with("NC") && format != "AnyLayout") l.refuse(attr_name);
  return false;
}

}  // namespace pirogue::paddle
