#include "dialects/paddle/lowering.h"

namespace pirogue::paddle {

Rows recurrent_rows() { return {}; }

}  // namespace pirogue::paddle
