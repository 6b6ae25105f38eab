#include "dialects/paddle/lowering.h"

namespace pirogue::paddle {

Rows padding_rows() { return {}; }

}  // namespace pirogue::paddle
