#pragma once

#include "dialects/attributes.h"

namespace pirogue::kernel {

inline constexpr OpName kCallOp("kernel.call");
inline constexpr OpName kYieldOp("kernel.yield");
inline constexpr OpName kCopyOp("kernel.copy");
inline constexpr OpName kToDeviceOp("kernel.to_device");
inline constexpr OpName kToHostOp("kernel.to_host");
inline constexpr OpName kAppendOp("kernel.append");
inline constexpr OpName kCompactOp("kernel.compact");
inline constexpr OpName kJournalOp("kernel.journal");
inline constexpr OpName kCommitOp("kernel.commit");
inline constexpr OpName kDeviceConstantOp("kernel.device_constant");

}  // namespace pirogue::kernel
