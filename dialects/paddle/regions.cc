#include "dialects/paddle/lowering.h"

namespace pirogue::paddle {

Rows region_rows() { return {}; }

}  // namespace pirogue::paddle
