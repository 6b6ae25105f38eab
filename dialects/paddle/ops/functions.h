#pragma once

#include "dialects/paddle/terms.h"

namespace pirogue::paddle {

/// The elementary functions, and rounding.
Rows function_rows();

/// The row of an op that applies `formula` to each element. Integers give f32, and half types are rounded once.
template <Term (*formula)(Lowering&, Term)>
Row real_function(std::string_view type, std::vector<AttrDef> attrs = {}, Spelling spelling = {}) {
  const auto lower = [](Lowering& l) -> Values {
    const Term x = term(l, "X");
    const DType dtype = is_float(x.dtype()) ? x.dtype() : DType::F32;
    return {formula(l, x.as_real()).cast(dtype)};
  };
  return {type, {"X"}, {"Out"}, std::move(attrs), lower, spelling};
}

}  // namespace pirogue::paddle
