#include "dialects/paddle/lowering.h"

namespace pirogue::paddle {

Rows normalization_rows() { return {}; }

}  // namespace pirogue::paddle
