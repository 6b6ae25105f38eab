#include "dialects/paddle/lowering.h"

namespace pirogue::paddle {

Rows loss_rows() { return {}; }

}  // namespace pirogue::paddle
