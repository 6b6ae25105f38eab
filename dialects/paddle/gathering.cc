#include "dialects/paddle/lowering.h"

namespace pirogue::paddle {

Rows gathering_rows() { return {}; }

}  // namespace pirogue::paddle
