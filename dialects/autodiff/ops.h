#pragma once

#include "dialects/attributes.h"

namespace pirogue::autodiff {

inline constexpr std::string_view kDialect = "autodiff";

inline constexpr OpName kGradientOp("autodiff.gradient");
inline constexpr OpName kStopOp("autodiff.stop");
inline constexpr OpName kAliasOp("autodiff.alias");
inline constexpr OpName kOfParameterOp("autodiff.of_parameter");

}  // namespace pirogue::autodiff
