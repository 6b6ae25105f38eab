#pragma once

#include <optional>

#include "dialects/paddle/paddle.h"

/// The notation of a row's `Spelling`, which serves both readers and both writers.
///
///     name(operands) {attributes} -> results
///
/// Any part may be left out, and is then as in the row. `-` alone means that there is no such op, and ` or ` joins
/// several that share the row. Paddle 2 names its slots, so it has no operands here, and its results are additions.
///
///     X, X?, X[], X<>     a slot: one tensor, perhaps absent, a vector of tensors, a tensor array
///     @shape/Shape/S[]    an attribute given as an operand, and the slots that take it when it is not constant
///     _, _:u8             an operand or a result that the row does without, and its dtype
///     Out=X               a result that takes the memory of X when the op works in place (by default, the first)
///     perm=axis           the row's attribute `axis` under another name
///     axis:i64            its type in the file, if that is not the 32-bit one: i64, f64, intarray, or `one` of a list
///     -axis, lower==true  the file has no such attribute or slot: the op implies its default, or this value
///     seed~0, place       an attribute that changes nothing. `~dtype` is the dtype of the first operand.
namespace pirogue::paddle {

/// The two file formats, named by the Paddle release whose semantics each has.
enum class Era : uint8_t { Paddle2, Paddle3 };

struct Signature {
  struct Slot {
    std::string_view name;
    bool is_list = false, is_optional = false, is_array = false;
  };
  struct Operand {
    /// The attribute that this operand becomes if it is constant.
    std::string_view attr;
    /// In order of priority. Empty for an operand that does not affect the results.
    std::vector<Slot> slots;
    /// The dtype of a dummy for such an operand, if Paddle requires one.
    std::optional<DType> filler;
  };
  struct Attr {
    std::string_view name, wire;
    /// The row's attribute; or in `inert`, the value to write for one that does not affect the results.
    std::string_view source;
    Attribute inert;
  };
  struct Result {
    /// In Paddle 3, `_` if the row has no such result.
    std::string_view slot;
    /// The input slot that it aliases when the op works in place.
    std::string_view replaces;
    bool is_list = false;
    /// The dtype of a result that the row lacks, if it differs from the first result's.
    std::optional<DType> dtype;
  };

  const Row* row;
  std::string_view name;
  std::vector<Operand> operands;
  std::vector<Attr> attrs;
  /// The row's attributes that the file cannot hold, with the values that its op implies.
  Attributes implied;
  std::vector<Result> results;
};

/// Empty if that Paddle lacks the op.
std::vector<Signature> signatures_of(const Row& row, Era era);

}  // namespace pirogue::paddle
