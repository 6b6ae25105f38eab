#include "kernels/reference/kernels.h"

namespace pirogue::reference {

Kernels linear_algebra_kernels() { return {}; }

}  // namespace pirogue::reference
