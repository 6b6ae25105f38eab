#include "translator/json/wire.h"

#include <algorithm>
#include <cmath>

#include "dialects/cf/lists.h"
#include "dialects/paddle/paddle.h"
#include "support/text.h"
#include "translator/paddle/writing.h"

namespace pirogue::json {
namespace {

using Kind = Attribute::Kind;

struct DTypeNames {
  DType dtype;
  std::string_view as_type, as_attr;
};

constexpr DTypeNames kDTypes[] = {{DType::Bool, "0.t_bool", "bool"},  {DType::I8, "0.t_i8", "int8"},
                                  {DType::U8, "0.t_ui8", "uint8"},    {DType::I16, "0.t_i16", "int16"},
                                  {DType::I32, "0.t_i32", "int32"},   {DType::I64, "0.t_i64", "int64"},
                                  {DType::F16, "0.t_f16", "float16"}, {DType::BF16, "0.t_bf16", "bfloat16"},
                                  {DType::F32, "0.t_f32", "float32"}, {DType::F64, "0.t_f64", "float64"}};

template <class Key>
const DTypeNames& names_where(Key DTypeNames::* member, const std::type_identity_t<Key>& key) {
  const auto* found = std::ranges::find(kDTypes, key, member);
  if (found == std::end(kDTypes)) fail("the data type {} is not supported", key);
  return *found;
}

Json tagged(std::string_view tag, Json payload) { return {{"#", tag}, {"D", std::move(payload)}}; }

/// Decodes a scalar attribute: a number, a string or a dtype.
Attribute element_of(const Json& attr) {
  if (attr.contains("VD")) {
    const double infinity = attr.at("VD") == "INF" ? INFINITY : -INFINITY;
    return attr.at("VD") == "NaN" ? double{NAN} : infinity;
  }
  const Json &tag = attr.at("#"), &payload = tag == "1.a_scalar" ? attr.at("D").at(1) : attr.at("D");
  if (tag == "1.a_dtype") {
    const auto& name = payload.get_ref<const std::string&>();
    if (name.starts_with("complex")) return name == "complex64" ? paddle::kComplex64 : paddle::kComplex128;
    return name.starts_with("Undefined") ? -1 : paddle::code_of_dtype(names_where(&DTypeNames::as_attr, name).dtype);
  }
  if (payload.is_boolean()) return payload.get<bool>();
  if (payload.is_string()) return payload.get<std::string>();
  if (payload.is_number_integer()) return payload.get<int64_t>();
  return tag == "0.a_f32" ? round_to(DType::F32, payload.get<double>()) : payload.get<double>();
}

Attribute list_of(const Json& attr) {
  if (attr.at("#") == "1.a_intarray") return integers_of(attr.at("D"));
  Ints ints;
  Floats floats;
  for (const Json& each : attr.at("D")) {
    const Attribute element = element_of(each);
    if (element.kind() != Kind::Float) ints.push_back(element.converted_to(Kind::Int).as_int());
    floats.push_back(element.converted_to(Kind::Float).as_float());
  }
  return ints.size() == floats.size() ? Attribute(ints) : Attribute(floats);
}

/// A list of complex numbers, as f64[count, 2].
std::optional<Tensor> pairs_of(const Json& attr) {
  if (attr.at("#") != "0.a_array" || attr.at("D").empty()) return std::nullopt;
  Floats parts;
  for (const Json& each : attr.at("D")) {
    if (each.at("#") != "0.a_c64" && each.at("#") != "0.a_c128") return std::nullopt;
    parts.insert(parts.end(), {each.at("D").at(0).get<double>(), each.at("D").at(1).get<double>()});
  }
  return Tensor::of_floats(DType::F64, {std::ssize(parts) / 2, 2}, parts);
}

Json json_of_element(int64_t value, std::string_view wire) {
  return tagged(wire == "i64" ? "0.a_i64" : "0.a_i32", value);
}

Json json_of_element(double value, std::string_view wire) {
  const char* tag = wire == "f64" ? "0.a_f64" : "0.a_f32";
  if (wire != "f64") value = round_to(DType::F32, value);
  if (std::isfinite(value)) return tagged(tag, value);
  return {{"#", tag}, {"VD", std::isnan(value) ? "NaN" : value > 0 ? "INF" : "-INF"}};
}

Json json_of_list(const auto& values, std::string_view wire) {
  Json elements = Json::array();
  for (const auto value : values) elements.push_back(json_of_element(value, wire));
  return tagged("0.a_array", elements);
}

Json json_of_attr(const Attribute& value, std::string_view wire) {
  if (wire == "place") return tagged("1.a_place", {value.as_int(), 0, ""});
  if (wire == "intarray") return tagged("1.a_intarray", value.as_ints());
  if (wire == "dtype" && value.as_int() < 0) return tagged("1.a_dtype", "Undefined(ALL_DTYPE)");
  if (wire == "dtype") {
    return tagged("1.a_dtype", names_where(&DTypeNames::dtype, paddle::dtype_of_code(value.as_int())).as_attr);
  }
  // clang-format off
  switch (value.kind()) {
    case Kind::Bool:   return tagged("0.a_bool", value.as_bool());
    case Kind::String: return tagged("0.a_str", value.as_string());
    case Kind::Int:    return json_of_element(value.as_int(), wire);
    case Kind::Float:  return json_of_element(value.as_float(), wire);
    case Kind::Ints:   return json_of_list(value.as_ints(), wire);
    case Kind::Floats: return json_of_list(value.as_floats(), wire);
    default:           return json_of_list(value.as_tensor().floats(), wire);
  }
  // clang-format on
}

}  // namespace

Id id_of(const Json& value) { return integer_of(value.at(value.contains("%") ? "%" : "#")); }

std::string name_of(const Json& op) {
  const auto& name = op.at("#").get_ref<const std::string&>();
  if (name == "p") return "parameter";
  if (name.starts_with("0.")) return "builtin." + name.substr(2);
  return name.substr(name.find('.') + 1);
}

std::string out_of_place(std::string name) {
  if (name.ends_with('_')) name.pop_back();
  return name;
}

std::string describe(const Json& op) {
  const Json& results = op.at("O");
  if (results.empty()) return name_of(op);
  return fmt::format("{0} -> {0}_{1}", name_of(op), id_of(results.is_array() ? results[0] : results));
}

Type type_of(const Json& type) {
  if (type.at("#") != "0.t_dtensor") return {};
  const Json& parts = type.at("D");
  Dims dims;
  for (const int64_t size : integers_of(parts.at(1))) dims.push_back(size < 0 ? Dim::unknown() : size);
  if (is_complex(type)) {
    dims.emplace_back(2);
    return Type::tensor(parts.at(0).at("#") == "0.t_c64" ? DType::F32 : DType::F64, std::move(dims));
  }
  return Type::tensor(names_where(&DTypeNames::as_type, parts.at(0).at("#").get<std::string>()).dtype, std::move(dims));
}

bool is_complex(const Json& type) {
  if (is_vector(type)) return std::ranges::any_of(type.at("D"), is_complex);
  if (type.at("#") != "0.t_dtensor" && !is_array(type)) return false;
  const Json& element = type.at("D").at(0).at("#");
  return element == "0.t_c64" || element == "0.t_c128";
}

bool is_vector(const Json& type) { return type.at("#") == "0.t_vec"; }
bool is_array(const Json& type) { return type.at("#") == "1.t_dense_tensor_array"; }

Json json_of(const Type& type) {
  const Type& tensor = cf::is_list(type) ? type.parameters()[0] : type;
  const Json element = {{"#", names_where(&DTypeNames::dtype, tensor.dtype()).as_type}};
  const Shape sizes = open_shape(tensor);
  if (cf::is_list(type)) return tagged("1.t_dense_tensor_array", {element, sizes, "NCHW"});
  return tagged("0.t_dtensor", {element, sizes, "NCHW", Json::array(), 0});
}

Json vector_of(const std::vector<Json>& types) { return tagged("0.t_vec", types); }

const Json* find_attr(const Json& op, std::string_view name) {
  for (const Json& attr : op.at("A")) {
    if (attr.at("N").get_ref<const std::string&>() == name) return &attr.at("AT");
  }
  return nullptr;
}

Attribute value_of(const Json& attr, Kind kind) {
  if (const auto pairs = kind == Kind::Tensor ? pairs_of(attr) : std::nullopt) return *pairs;
  const bool is_list = attr.at("#") == "0.a_array" || attr.at("#") == "1.a_intarray";
  const Attribute value = is_list ? list_of(attr) : element_of(attr);
  if (kind != Kind::Tensor) return value.converted_to(kind);
  if (value.kind() == Kind::Ints) return Tensor::of_ints(DType::I64, {std::ssize(value.as_ints())}, value.as_ints());
  return Tensor::of_floats(DType::F64, {std::ssize(value.as_floats())}, value.as_floats());
}

Attribute attr_of(const Json& op, std::string_view name, Kind kind) {
  const Json* attr = find_attr(op, name);
  if (!attr) fail("the attribute {} is missing", name);
  return with_location(name, [&] { return value_of(*attr, kind); });
}

Json named_attr(std::string_view name, const Attribute& value, std::string_view wire) {
  return {{"N", name}, {"AT", json_of_attr(value, wire)}};
}

}  // namespace pirogue::json
