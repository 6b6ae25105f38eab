#pragma once

#include <nlohmann/json.hpp>

#include "pir/attribute.h"
#include "pir/type.h"
#include "translator/json_integers.h"

/// Ops, types and attributes, as Paddle 3's JSON has them.
namespace pirogue::json {

/// The suffix of a parameter that only training reads, such as the state of an RNN's dropout.
inline constexpr std::string_view kUnsavedSuffix = "__non_persistable";

using Json = nlohmann::json;
/// The number of a value. 0 stands for an operand that is left out.
using Id = int64_t;

/// Of an operand, a result or a block argument.
Id id_of(const Json& value);
/// An op's name without the number of its dialect.
std::string name_of(const Json& op);
/// Without the `_` that an in-place op's name ends in.
std::string out_of_place(std::string name);
/// The op's name and its first result, for messages.
std::string describe(const Json& op);

/// A tensor's type with `?` for open sizes; `none` for any other kind.
Type type_of(const Json& type);
/// Whether a tensor, a vector or an array has complex elements. `type_of` gives those as pairs on a last axis.
bool is_complex(const Json& type);
bool is_vector(const Json& type);
bool is_array(const Json& type);
/// For a tensor or a list of them.
Json json_of(const Type& type);
Json vector_of(const std::vector<Json>& types);

/// Null if the op has no such attribute.
const Json* find_attr(const Json& op, std::string_view name);
/// The value of an attribute, as `kind`, whatever its width in the file. A dtype is its legacy code.
Attribute value_of(const Json& attr, Attribute::Kind kind);
/// The same, for a required attribute.
Attribute attr_of(const Json& op, std::string_view name, Attribute::Kind kind);
/// `wire` is a signature's type suffix, or `dtype`.
Json named_attr(std::string_view name, const Attribute& value, std::string_view wire = "");

}  // namespace pirogue::json
