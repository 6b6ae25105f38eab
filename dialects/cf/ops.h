#pragma once

#include "dialects/attributes.h"

namespace pirogue::cf {

inline constexpr std::string_view kDialect = "cf";

// Control flow.
inline constexpr OpName kIfOp("cf.if");
inline constexpr OpName kWhileOp("cf.while");
inline constexpr OpName kYieldOp("cf.yield");
inline constexpr OpName kReturnOp("cf.return");
inline constexpr OpName kUnsetOp("cf.unset");
inline constexpr OpName kFailOp("cf.fail");

// Lists.
inline constexpr std::string_view kListType = "cf.list";
inline constexpr OpName kListNewOp("cf.list_new");
inline constexpr OpName kListLengthOp("cf.list_length");
inline constexpr OpName kListReadOp("cf.list_read");
inline constexpr OpName kListHasOp("cf.list_has");
inline constexpr OpName kListUnsetOp("cf.list_unset");
inline constexpr OpName kListWriteOp("cf.list_write");
inline constexpr OpName kListSliceOp("cf.list_slice");
inline constexpr OpName kListConcatOp("cf.list_concat");

// State and optional inputs.
inline constexpr OpName kStateOp("cf.state");
inline constexpr OpName kSetStateOp("cf.set_state");
inline constexpr OpName kDefaultOp("cf.default");

}  // namespace pirogue::cf
