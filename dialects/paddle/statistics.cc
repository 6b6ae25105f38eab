#include "dialects/paddle/lowering.h"

namespace pirogue::paddle {

Rows statistic_rows() { return {}; }

}  // namespace pirogue::paddle
