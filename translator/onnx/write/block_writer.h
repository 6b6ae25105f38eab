#pragma once

#include "translator/onnx/write/graph_writer.h"

namespace pirogue::onnx {

/// Returns a copy in which every op that ONNX can express has a rule at this opset.
Program legalize(const Program& program, int64_t opset);

/// Writes the ops of a legalised program, and returns its outputs.
Wires write_body(GraphWriter& w, const Block& body, const Wires& inputs);

}  // namespace pirogue::onnx
