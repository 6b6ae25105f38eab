#include "kernels/reference/kernels.h"

namespace pirogue::reference {

Kernels sampling_kernels() { return {}; }

}  // namespace pirogue::reference
