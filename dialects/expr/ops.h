#pragma once

#include "dialects/attributes.h"

namespace pirogue::expr {

// Arithmetic.
inline constexpr OpName kAddOp("expr.add");
inline constexpr OpName kSubOp("expr.sub");
inline constexpr OpName kMulOp("expr.mul");
inline constexpr OpName kDivOp("expr.div");
inline constexpr OpName kRemOp("expr.rem");
inline constexpr OpName kMinOp("expr.min");
inline constexpr OpName kMaxOp("expr.max");
inline constexpr OpName kMinimumOp("expr.minimum");
inline constexpr OpName kMaximumOp("expr.maximum");
inline constexpr OpName kNegOp("expr.neg");
inline constexpr OpName kAbsOp("expr.abs");
inline constexpr OpName kLtOp("expr.lt");
inline constexpr OpName kLeOp("expr.le");
inline constexpr OpName kEqOp("expr.eq");
inline constexpr OpName kNeOp("expr.ne");
inline constexpr OpName kAndOp("expr.and");
inline constexpr OpName kOrOp("expr.or");
inline constexpr OpName kXorOp("expr.xor");
inline constexpr OpName kShlOp("expr.shl");
inline constexpr OpName kShrOp("expr.shr");
inline constexpr OpName kFmaOp("expr.fma");
inline constexpr OpName kDotOp("expr.dot");
inline constexpr OpName kPowOp("expr.pow");
inline constexpr OpName kSqrtOp("expr.sqrt");
inline constexpr OpName kFloorOp("expr.floor");
inline constexpr OpName kCeilOp("expr.ceil");
inline constexpr OpName kRintOp("expr.rint");
inline constexpr OpName kAtan2Op("expr.atan2");
inline constexpr OpName kSinOp("expr.sin");
inline constexpr OpName kCosOp("expr.cos");
inline constexpr OpName kExpOp("expr.exp");
inline constexpr OpName kLogOp("expr.log");
inline constexpr OpName kTanhOp("expr.tanh");
inline constexpr OpName kErfOp("expr.erf");
inline constexpr OpName kConstantOp("expr.constant");
inline constexpr OpName kSelectOp("expr.select");
inline constexpr OpName kCastOp("expr.cast");
inline constexpr OpName kBitcastOp("expr.bitcast");
inline constexpr OpName kCallOp("expr.call");

// Vectors.
inline constexpr OpName kSplatOp("expr.splat");
inline constexpr OpName kRampOp("expr.ramp");
inline constexpr OpName kShuffleOp("expr.shuffle");
inline constexpr OpName kReduceOp("expr.reduce");
inline constexpr OpName kAllReduceOp("expr.all_reduce");

// Memory and control flow.
inline constexpr OpName kSizeOp("expr.size");
inline constexpr OpName kAllocOp("expr.alloc");
inline constexpr OpName kAllocaOp("expr.alloca");
inline constexpr OpName kPollOp("expr.poll");
inline constexpr OpName kLoadOp("expr.load");
inline constexpr OpName kStoreOp("expr.store");
inline constexpr OpName kPrefetchOp("expr.prefetch");
inline constexpr OpName kForOp("expr.for");
inline constexpr OpName kIfOp("expr.if");
inline constexpr OpName kWhileOp("expr.while");
inline constexpr OpName kReturnOp("expr.return");
inline constexpr OpName kYieldOp("expr.yield");

}  // namespace pirogue::expr
