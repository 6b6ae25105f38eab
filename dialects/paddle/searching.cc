#include "dialects/paddle/lowering.h"

namespace pirogue::paddle {

Rows searching_rows() { return {}; }

}  // namespace pirogue::paddle
