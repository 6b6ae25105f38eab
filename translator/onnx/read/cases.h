#pragma once

#include "translator/onnx/read/call.h"

/// Some ops are built differently for each rank, or for each value of a size. Where that is known only as the model
/// runs, they are built for every case that they can take, and branches choose. Any other case then fails the call.
namespace pirogue::onnx::reading {

/// What `build` gives for `x` with its rank known.
Terms by_rank(Translator& t, const Term& x, const std::function<Terms(const Term& x)>& build);

/// What `build` gives for `x` and the size of its last axis, which must be from `least` to `most`.
Terms by_last_size(Translator& t, const Term& x, int64_t least, int64_t most,
                   const std::function<Terms(const Term& x, int64_t size)>& build);

/// What `along` gives for the axis of `x` that `axis` names.
Term by_axis(const Term& x, const Term& axis, const std::function<Term(int64_t)>& along);

}  // namespace pirogue::onnx::reading
