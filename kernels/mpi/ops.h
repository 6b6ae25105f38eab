#pragma once

#include "dialects/attributes.h"

namespace pirogue::mpi {

inline constexpr OpName kRankOp("ranks.rank");
inline constexpr OpName kMeanOp("ranks.mean");
inline constexpr OpName kStartOp("ranks.start");
inline constexpr OpName kWaitOp("ranks.wait");

}  // namespace pirogue::mpi
