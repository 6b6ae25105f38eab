#pragma once

#include "translator/onnx/read/call.h"

/// ONNX takes as inputs much that `tensor` takes as attributes. These serve both when that is known and when it is not.
namespace pirogue::onnx::reading {

/// The elements of a small tensor, if they are known as the model is read.
std::optional<Floats> known_reals(const Term& x);
std::optional<Ints> known_integers(const Term& x);
std::optional<double> known_number(const Term& x);

/// The number of elements of a list, which must be known. `what` names it in an error.
int64_t length_of(const Term& list, std::string_view what);
/// A tensor of one element, with rank 0.
Term as_scalar(const Term& x);

/// Each of `axes` as a place below `rank`, after a check.
Term wrapped_axes(const Term& axes, const Term& rank);
/// For each of `rank` axes, whether `axes` names it.
Term axis_mask(const Term& axes, const Term& rank);
/// `x` without the axes that `axes` names, each of which has size 1.
Term without_axes(const Term& x, const Term& axes);

}  // namespace pirogue::onnx::reading
