#pragma once

#include "pir/program.h"

namespace pirogue {

/// A line for each check that `program` makes as it runs, and that neither ONNX nor Paddle has an op for: its place,
/// and what it guards against. With `for_onnx`, also those on indices that ONNX's ops do not make.
Strings dropped_checks(const Program& program, bool for_onnx);

}  // namespace pirogue
