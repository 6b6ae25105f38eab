#include "dialects/paddle/lowering.h"

namespace pirogue::paddle {

Rows detection_rows() { return {}; }

}  // namespace pirogue::paddle
