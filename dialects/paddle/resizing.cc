#include "dialects/paddle/lowering.h"

namespace pirogue::paddle {

Rows resizing_rows() { return {}; }

}  // namespace pirogue::paddle
