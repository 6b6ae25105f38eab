#pragma once

#include "dialects/paddle/signature.h"

namespace pirogue::paddle {

/// The signature under which a file of `era` means what `op` does, if there is one. An attribute that the file has no
/// place for is no obstacle if the op lowers to the same without it.
std::optional<Signature> signature_for(const Operation& op, Era era);

}  // namespace pirogue::paddle
