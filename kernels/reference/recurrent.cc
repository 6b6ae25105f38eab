#include "kernels/reference/kernels.h"

namespace pirogue::reference {

Kernels recurrent_kernels() { return {}; }

}  // namespace pirogue::reference
