#pragma once

#include "dialects/paddle/signature.h"

namespace pirogue::paddle {

/// The signature under which a file of `era` means the same as `op`, if any. An attribute that the file lacks is
/// acceptable if the op lowers to the same IR without it.
std::optional<Signature> signature_for(const Operation& op, Era era);

}  // namespace pirogue::paddle
