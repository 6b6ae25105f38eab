#include "dialects/paddle/lowering.h"

namespace pirogue::paddle {

Rows image_rows() { return {}; }

}  // namespace pirogue::paddle
