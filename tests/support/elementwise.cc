#include "tests/support/elementwise.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "tests/support/op_case.h"
#include "tests/support/text_program.h"

namespace pirogue::test {

Strings elementwise_ops() {
  Strings names;
  for (const auto& [name, def] : context().ops()) {
    // Conversions have tests of their own.
    const bool converts = name == "tensor.cast" || name == "tensor.quantize" || name == "tensor.dequantize";
    if (def.formula && !converts) names.push_back(name);
  }
  return names;
}

std::string with_attributes(const OpDef& def) {
  const bool has_line = std::ranges::count(def.attrs, "slope", &AttrDef::name) > 0;
  return def.name + (has_line ? " {slope = 0.25, offset = 0.5}" : "");
}

std::vector<DType> operand_dtypes(const OpDef& def, DType dtype) {
  std::vector<DType> dtypes(def.operands.min, dtype);
  if (def.name == "tensor.select") dtypes[0] = DType::Bool;
  Strings types;
  for (const DType each : dtypes) types.push_back(Type::tensor(each, {}).str());
  try {
    parse_text(one_op_text(with_attributes(def), types));
    return dtypes;
  } catch (const Error&) {
    return {};
  }
}

Tolerance tolerance_of(const OpDef& def, DType dtype) {
  constexpr Tolerance kFewUlps = {2e-6, 0x1p-148};
  // 1 + erf(x) cancels.
  return is_half(dtype) ? last_bit_of(dtype) : def.name == "tensor.gelu" ? Tolerance{} : kFewUlps;
}

Tensor edge_values(DType dtype) {
  if (is_float(dtype)) {
    const Floats values = {0,      -0.0,    1,       -1,       0.5,      -2.5,      3,    7,
                           88.7,   88.8,    -87.4,   -103.9,   -104.1,   1e-8,      1e10, 1e-45,
                           -1e-39, FLT_MIN, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN};
    return Tensor::of_floats(dtype, {std::ssize(values)}, values);
  }
  const auto largest = static_cast<int64_t>(UINT64_MAX >> (65 - 8 * size_of(dtype)));
  return Tensor::of_ints(dtype, {9}, {0, 1, -1, 2, -3, 7, 100, largest, -largest - 1});
}

}  // namespace pirogue::test
