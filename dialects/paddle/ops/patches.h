#pragma once

#include "dialects/paddle/families.h"

namespace pirogue::paddle {

/// Part of `image_rows`.
Rows patch_rows();

}  // namespace pirogue::paddle
