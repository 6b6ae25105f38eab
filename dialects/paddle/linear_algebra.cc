#include "dialects/paddle/lowering.h"

namespace pirogue::paddle {

Rows linear_algebra_rows() { return {}; }

}  // namespace pirogue::paddle
