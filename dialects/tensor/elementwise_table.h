#pragma once

#include "dialects/expr/scalar.h"
#include "dialects/tensor/term.h"

namespace pirogue::tensor {

/// What a formula is written in terms of.
struct Element {
  expr::Scalar x, y, z;
  const Operation& op;
  double attr(AttrKey<double> key) const { return op.attr(key); }
};

/// What a gradient is written in terms of: the operands, the result, and the gradient of that.
struct Point {
  Term x, y, z, out, d;
  const Operation& op;
  double attr(AttrKey<double> key) const { return op.attr(key); }
  /// `d` times a slope that may be infinite. A zero `d` gives zero, so an unselected branch adds no NaN.
  Term times(const Term& slope) const { return d * select((d == 0) & is_not_finite(slope), 0, slope); }
};

enum class Takes : uint8_t { Floats, Numbers, Bits, Anything };

struct ElementwiseRow {
  OpName name;
  size_t operands = 1;
  Takes takes = Takes::Floats;
  expr::Scalar (*formula)(const Element&) = nullptr;
  /// Of each operand, before broadcasting is undone. Null for a piecewise constant op.
  Terms (*gradient)(const Point&) = nullptr;
  std::vector<AttrDef> attrs;
  bool gives_bool = false;
  /// The same arithmetic on symbolic sizes.
  Dim (*on_sizes)(const Dim&, const Dim&) = nullptr;
  /// Its right identity.
  std::optional<double> identity;
  /// It leaves the range of f16, or turns a rounding error into a large one.
  bool is_sensitive = false;
  std::string_view summary;
};

std::vector<ElementwiseRow> elementwise_rows();

}  // namespace pirogue::tensor
