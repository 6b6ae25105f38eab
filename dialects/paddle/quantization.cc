#include "dialects/paddle/lowering.h"

namespace pirogue::paddle {

Rows quantization_rows() { return {}; }

}  // namespace pirogue::paddle
