#include "kernels/reference/kernels.h"

namespace pirogue::reference {

Kernels sequence_kernels() { return {}; }

}  // namespace pirogue::reference
