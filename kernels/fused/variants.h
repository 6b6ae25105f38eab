#pragma once

#include "kernels/fused/fused_kernel.h"

/// A fusion that is compiled ahead of time has code for a few specialisations, its *variants*. Code also serves shapes
/// that it was not specialised for, unless they broadcast where it does not.
namespace pirogue::fused {

/// Whether code for `compiled` is right for shapes that specialise to `actual`.
bool serves(const Site& site, const SiteSpecialization& compiled, const SiteSpecialization& actual);

/// The facts to generate variants from: those for each of `likely_sizes`, and for the other ways in which open sizes
/// may be broadcast. The most specialised come first.
std::vector<KnownFacts> choose_variants(const Site& site, const std::vector<SymbolValues>& likely_sizes);

}  // namespace pirogue::fused
