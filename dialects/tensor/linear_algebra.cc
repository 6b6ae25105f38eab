#include "dialects/tensor/ops.h"

namespace pirogue::tensor {

void add_linear_algebra_ops(Dialect&) {}

}  // namespace pirogue::tensor
