#include "dialects/paddle/lowering.h"

namespace pirogue::paddle {

Rows sequence_rows() { return {}; }

}  // namespace pirogue::paddle
