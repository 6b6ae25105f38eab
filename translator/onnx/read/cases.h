#pragma once

#include "translator/onnx/read/call.h"

/// Some lowerings depend on a rank or a size. If that is dynamic, they are built for each valid case, under branches.
/// Any other case fails at run time.
namespace pirogue::onnx::reading {

/// Calls `build` with `x` refined to each possible rank.
Terms by_rank(Translator& t, const Term& x, const std::function<Terms(const Term& x)>& build);

/// Calls `build` for each possible size of the last axis of `x`, from `lower` to `upper`.
Terms by_last_size(Translator& t, const Term& x, int64_t lower, int64_t upper,
                   const std::function<Terms(const Term& x, int64_t size)>& build);

/// Calls `along` for each axis of `x` that `axis` may name.
Term by_axis(const Term& x, const Term& axis, const std::function<Term(int64_t)>& along);

}  // namespace pirogue::onnx::reading
