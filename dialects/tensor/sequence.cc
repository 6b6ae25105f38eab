#include "dialects/tensor/ops.h"

namespace pirogue::tensor {

void add_sequence_ops(Dialect&) {}

}  // namespace pirogue::tensor
