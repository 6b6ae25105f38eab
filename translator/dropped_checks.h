#pragma once

#include "pir/program.h"

namespace pirogue {

/// One line, with location and message, for each run-time check that neither ONNX nor Paddle can express. With
/// `for_onnx`, also the index checks that ONNX's ops omit.
Strings dropped_checks(const Program& program, bool for_onnx);

}  // namespace pirogue
