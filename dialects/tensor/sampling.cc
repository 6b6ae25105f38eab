#include "dialects/tensor/ops.h"

namespace pirogue::tensor {

void add_sampling_ops(Dialect&) {}

}  // namespace pirogue::tensor
