#pragma once

#include "pir/program.h"

namespace pirogue::tensor {

/// Replaces each small integer tensor whose elements inference knows, such as a shape that was sliced, scaled and
/// joined, by a constant or by one `tensor.sizes` of the program's inputs. No activation then lives on only to be
/// measured.
void fold_shapes(Program& program);

}  // namespace pirogue::tensor
