#include "dialects/tensor/ops.h"

namespace pirogue::tensor {

void add_detection_ops(Dialect&) {}

}  // namespace pirogue::tensor
