#include "translator/legacy/desc.h"

#include <algorithm>

#include "dialects/paddle/paddle.h"
#include "support/text.h"

namespace pirogue::legacy {
namespace {

using Slots = google::protobuf::RepeatedPtrField<OpDesc::Slot>;

template <class List, class Repeated>
List list_of(const Repeated& values) {
  return List(values.begin(), values.end());
}

Strings variables_in(const Slots& slots, std::string_view name) {
  const auto slot = std::find_if(slots.begin(), slots.end(), [&](const auto& each) { return each.name() == name; });
  return slot == slots.end() ? Strings{} : list_of<Strings>(slot->variables());
}

std::string only(const Strings& variables, std::string_view slot) {
  if (variables.size() != 1) fail("the slot {} must hold one variable, found {}", slot, variables.size());
  return variables[0];
}

Attribute scalar_value(const AttrDesc::Scalar& scalar) {
  if (scalar.kind() == kBoolScalar) return int64_t{scalar.flag()};
  if (scalar.kind() == kLongScalar) return scalar.integer();
  if (scalar.kind() != kDoubleScalar) fail("complex numbers are not supported");
  return scalar.real();
}

Tensor scalars_value(const AttrDesc& attr) {
  Ints ints;
  Floats floats;
  for (const AttrDesc::Scalar& scalar : attr.scalars()) {
    const Attribute value = scalar_value(scalar);
    if (value.kind() == Attribute::Kind::Int) ints.push_back(value.as_int());
    floats.push_back(value.converted_to(Attribute::Kind::Float).as_float());
  }
  const Shape shape = {attr.scalars_size()};
  const bool all_ints = !ints.empty() && ints.size() == floats.size();
  return all_ints ? Tensor::of_ints(DType::I64, shape, ints) : Tensor::of_floats(DType::F64, shape, floats);
}

void add_scalars(AttrDesc& attr, const Tensor& values) {
  for (const double real : is_float(values.dtype()) ? values.floats() : Floats{}) {
    attr.add_scalars()->set_kind(kDoubleScalar);
    attr.mutable_scalars()->rbegin()->set_real(real);
  }
  for (const int64_t integer : is_float(values.dtype()) ? Ints{} : values.ints()) {
    attr.add_scalars()->set_kind(kLongScalar);
    attr.mutable_scalars()->rbegin()->set_integer(integer);
  }
}

void fill_slot(OpDesc::Slot& slot, std::string_view name, const Strings& variables) {
  slot.set_name(std::string(name));
  for (const std::string& variable : variables) slot.add_variables(variable);
}

const TensorDesc& tensor_desc(const VarDesc& var) {
  if (!is_dense(var) && !is_array(var)) fail("the variable {} is not a dense tensor", quote(var.name()));
  return (is_array(var) ? var.type().array() : var.type().dense()).tensor();
}

}  // namespace

Strings inputs_in(const OpDesc& op, std::string_view slot) { return variables_in(op.inputs(), slot); }
Strings outputs_in(const OpDesc& op, std::string_view slot) { return variables_in(op.outputs(), slot); }
std::string input_in(const OpDesc& op, std::string_view slot) { return only(inputs_in(op, slot), slot); }
std::string output_in(const OpDesc& op, std::string_view slot) { return only(outputs_in(op, slot), slot); }

const AttrDesc* find_attr(const OpDesc& op, std::string_view name) {
  for (const AttrDesc& attr : op.attrs()) {
    if (attr.name() == name) return &attr;
  }
  return nullptr;
}

std::optional<Attribute> value_of(const AttrDesc& attr) {
  // clang-format off
  switch (attr.kind()) {
    case kInt:     return attr.int32_value();
    case kLong:    return attr.int64_value();
    case kBlock:   return attr.block();
    case kBool:    return attr.bool_value();
    case kFloat:   return double{attr.float_value()};
    case kDouble:  return attr.double_value();
    case kString:  return attr.string_value();
    case kInts:    return list_of<Ints>(attr.int32_values());
    case kLongs:   return list_of<Ints>(attr.int64_values());
    case kBlocks:  return list_of<Ints>(attr.blocks());
    case kBools:   return list_of<Ints>(attr.bool_values());
    case kFloats:  return list_of<Floats>(attr.float_values());
    case kDoubles: return list_of<Floats>(attr.double_values());
    case kStrings: return list_of<Strings>(attr.string_values());
    case kScalar:  return scalar_value(attr.scalar());
    case kScalars: return scalars_value(attr);
    case kVar:
    case kVars:    return std::nullopt;
    default:       fail("the attribute {} has the unknown type {}", quote(attr.name()), attr.kind());
  }
  // clang-format on
}

Attribute attr_or(const OpDesc& op, std::string_view name, const Attribute& fallback) {
  const AttrDesc* attr = find_attr(op, name);
  return with_location(
      name, [&] { return attr ? value_of(*attr).value_or(fallback).converted_to(fallback.kind()) : fallback; });
}

int64_t sub_block_of(const OpDesc& op) {
  const Ints blocks = attr_or(op, "blocks", Ints{}).as_ints();
  return blocks.empty() ? attr_or(op, "sub_block", -1).as_int() : blocks[0];
}

Strings variables_of(const AttrDesc& attr) {
  return attr.kind() == kVar ? Strings{attr.variable()} : list_of<Strings>(attr.variables());
}

bool is_dense(const VarDesc& var) { return var.type().kind() == kDense; }
bool is_array(const VarDesc& var) { return var.type().kind() == kArray; }

bool is_saved(const VarDesc& var) {
  constexpr std::array kHolders = {kFeedList, kFetchList, kStepScopes, kReader, kRaw};
  return var.persistable() && std::ranges::count(kHolders, var.type().kind()) == 0;
}

DType declared_dtype(const VarDesc& var) {
  const int code = tensor_desc(var).dtype();
  return with_location("the variable " + quote(var.name()), [&] { return paddle::dtype_of_code(code); });
}

bool is_complex(const VarDesc& var) {
  return (is_dense(var) || is_array(var)) && paddle::is_complex_code(tensor_desc(var).dtype());
}

Shape declared_shape(const VarDesc& var) {
  auto shape = list_of<Shape>(tensor_desc(var).dims());
  if (is_complex(var)) shape.push_back(2);
  return shape;
}

Type declared_type(const VarDesc& var) {
  Dims dims;
  for (const int64_t size : declared_shape(var)) dims.push_back(size < 0 ? Dim::unknown() : size);
  return Type::tensor(declared_dtype(var), std::move(dims));
}

void add_attr(OpDesc& op, std::string_view name, const Attribute& value, std::string_view wire) {
  using Kind = Attribute::Kind;
  AttrDesc& attr = *op.add_attrs();
  attr.set_name(std::string(name));
  const auto as = [&](AttrKind kind) -> AttrDesc& {
    attr.set_kind(kind);
    return attr;
  };
  const auto fill = [](auto* field, const auto& values) {
    for (const auto& each : values) *field->Add() = static_cast<std::remove_reference_t<decltype(*field->Add())>>(each);
  };
  switch (value.kind()) {
    case Kind::Bool:
      return as(kBool).set_bool_value(value.as_bool());
    case Kind::String:
      return as(kString).set_string_value(value.as_string());
    case Kind::Float:
      return as(kFloat).set_float_value(static_cast<float>(value.as_float()));
    case Kind::Int:
      if (wire == "block") return as(kBlock).set_block(static_cast<int>(value.as_int()));
      if (wire == "i64") return as(kLong).set_int64_value(value.as_int());
      return as(kInt).set_int32_value(static_cast<int>(value.as_int()));
    case Kind::Ints:
      if (wire == "i64") return fill(as(kLongs).mutable_int64_values(), value.as_ints());
      return fill(as(kInts).mutable_int32_values(), value.as_ints());
    case Kind::Floats:
      if (wire == "one") {
        return as(kFloat).set_float_value(value.as_floats().empty() ? 0 : static_cast<float>(value.as_floats()[0]));
      }
      if (wire == "f64") return fill(as(kDoubles).mutable_double_values(), value.as_floats());
      return fill(as(kFloats).mutable_float_values(), value.as_floats());
    case Kind::Strings:
      if (wire == "variable") return as(kVar).set_variable(value.as_strings()[0]);
      return fill(as(kVars).mutable_variables(), value.as_strings());
    default:
      return add_scalars(as(kScalars), value.as_tensor());
  }
}

void add_input(OpDesc& op, std::string_view slot, const Strings& variables) {
  fill_slot(*op.add_inputs(), slot, variables);
}
void add_output(OpDesc& op, std::string_view slot, const Strings& variables) {
  fill_slot(*op.add_outputs(), slot, variables);
}

std::string describe(const OpDesc& op) {
  for (const OpDesc::Slot& slot : op.outputs()) {
    if (slot.variables_size() > 0) return fmt::format("{} -> {}", op.type(), slot.variables(0));
  }
  return op.type();
}

}  // namespace pirogue::legacy
