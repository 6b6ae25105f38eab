#pragma once

#include "pir/program.h"

namespace pirogue {

struct Counterparts {
  Value *first, *second;
};

/// The computed tensors outside regions that two programs both have, in the order of the first. They are told by
/// being the same op on the same operands, and, if `names_agree`, before that by name.
std::vector<Counterparts> counterparts(const Program& first, const Program& second, bool names_agree);

}  // namespace pirogue
