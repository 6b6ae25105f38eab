#include "dialects/tensor/ops.h"

namespace pirogue::tensor {

void add_recurrent_ops(Dialect&) {}

}  // namespace pirogue::tensor
