#include "dialects/paddle/lowering.h"

namespace pirogue::paddle {

Rows anchor_rows() { return {}; }

}  // namespace pirogue::paddle
