#pragma once

#include <optional>
#include <string_view>

#include "pir/attribute.h"
#include "translator/paddle/program_desc.pb.h"

/// Accessors for the protobuf messages of a legacy program.
namespace pirogue::legacy {

enum VarKind : uint8_t {
  kDense = 7,
  kSelectedRows = 8,
  kFeedList = 9,
  kFetchList = 10,
  kStepScopes = 11,
  kArray = 13,
  kReader = 15,
  kRaw = 17
};
enum AttrKind : uint8_t {
  kInt,
  kFloat,
  kString,
  kInts,
  kFloats,
  kStrings,
  kBool,
  kBools,
  kBlock,
  kLong,
  kBlocks,
  kLongs,
  kDoubles,
  kVar,
  kVars,
  kDouble,
  kScalar,
  kScalars
};
enum ScalarKind : uint8_t { kBoolScalar = 1, kLongScalar, kDoubleScalar };

/// A slot's placeholder for an unused variable.
inline constexpr std::string_view kHole = "@EMPTY@";

inline bool is_feed_or_fetch(const std::string& op_type) { return op_type == "feed" || op_type == "fetch"; }

/// The variables in a slot, which may be absent or empty.
Strings inputs_in(const OpDesc& op, std::string_view slot);
Strings outputs_in(const OpDesc& op, std::string_view slot);
/// These fail unless the slot holds exactly one.
std::string input_in(const OpDesc& op, std::string_view slot);
std::string output_in(const OpDesc& op, std::string_view slot);

const AttrDesc* find_attr(const OpDesc& op, std::string_view name);
/// The value of an attribute; nothing if it refers to variables.
std::optional<Attribute> value_of(const AttrDesc& attr);
/// The attribute `name`, as the kind of `fallback`.
Attribute attr_or(const OpDesc& op, std::string_view name, const Attribute& fallback);
/// The block that `op` runs going forward, or -1.
int64_t sub_block_of(const OpDesc& op);
/// The variables that an attribute refers to: operands outside any slot.
Strings variables_of(const AttrDesc& attr);

bool is_dense(const VarDesc& var);
bool is_array(const VarDesc& var);
/// Whether the files beside a program hold a value for `var`.
bool is_saved(const VarDesc& var);
DType declared_dtype(const VarDesc& var);
bool is_complex(const VarDesc& var);
/// With -1 for dynamic sizes. A complex tensor has pairs on a last axis.
Shape declared_shape(const VarDesc& var);
/// With `?` for dynamic sizes.
Type declared_type(const VarDesc& var);

/// `wire` is a signature's type suffix.
void add_attr(OpDesc& op, std::string_view name, const Attribute& value, std::string_view wire = "");
void add_input(OpDesc& op, std::string_view slot, const Strings& variables);
void add_output(OpDesc& op, std::string_view slot, const Strings& variables);

/// How an error names `op`.
std::string describe(const OpDesc& op);

}  // namespace pirogue::legacy
