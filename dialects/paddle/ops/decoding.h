#pragma once

#include "dialects/paddle/families.h"

namespace pirogue::paddle {

/// Part of `recurrent_rows`.
Rows decoding_rows();

}  // namespace pirogue::paddle
