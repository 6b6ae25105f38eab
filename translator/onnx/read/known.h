#pragma once

#include "translator/onnx/read/call.h"

/// Many ONNX inputs are attributes in `tensor`. These helpers handle both constant and dynamic values.
namespace pirogue::onnx::reading {

/// The elements of a small tensor, if they are compile-time constants.
std::optional<Floats> known_reals(const Term& x);
std::optional<Ints> known_integers(const Term& x);
std::optional<double> known_number(const Term& x);

/// Whether `size` is provably that of an axis of `x`.
bool is_size_of(const Term& size, const Term& x, int64_t axis);
/// The number of elements of a list, which must be known. `what` names it in an error.
int64_t length_of(const Term& list, std::string_view what);
/// A tensor of one element, with rank 0.
Term as_scalar(const Term& x);

/// Bounds-checks `axes`, and wraps them to [0, rank).
Term wrapped_axes(const Term& axes, const Term& rank);
/// For each of `rank` axes, whether `axes` names it.
Term axis_mask(const Term& axes, const Term& rank);
/// `x` without the axes that `axes` names, each of which has size 1.
Term without_axes(const Term& x, const Term& axes);

}  // namespace pirogue::onnx::reading
