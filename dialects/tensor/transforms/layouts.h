#pragma once

#include <functional>

#include "pir/program.h"

/// Tensors are always row-major, so a change of layout is an explicit `tensor.transpose`. Layouts are assigned
/// by putting transposes around single ops, and then letting those between neighbours cancel.
namespace pirogue::tensor {

/// Rewrites each channels-first op that `prefers` accepts as its channels-last form between two transposes.
///
///   conv(x, w) {nchw}    =>    transpose(conv(transpose(x), w) {nhwc})
void make_channels_last(Program& program, const std::function<bool(const Operation&)>& prefers);

/// Moves transposes below the ops that commute with them, merges those that meet, and turns those that move
/// only axes of size 1 into views.
///
///   relu(transpose(x)) + c     =>    transpose(relu(x) + c'), where c' is c under the inverse transpose
///   transpose(transpose(x))    =>    x, if they cancel
void sink_transposes(Program& program);

}  // namespace pirogue::tensor
