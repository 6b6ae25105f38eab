#include "kernels/reference/kernels.h"

namespace pirogue::reference {

Kernels detection_kernels() { return {}; }

}  // namespace pirogue::reference
