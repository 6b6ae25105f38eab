#pragma once

#include "kernels/vulkan/shader.h"
#include "pir/program.h"

namespace pirogue::vulkan {

/// Appends the scalar `expr` kernel `loops` to `shader` as a function, with the signature `head` and the prologue
/// `first_lines`. Modifies `loops`. Its inputs name buffers or variables, and its size `i` is `sizes[i]`. With an
/// `expr.all_reduce`, the shader needs the parameters `lanes` and `spacing`.
///
/// Throws `Declined` for a function that GLSL lacks in f64.
void write_function(Shader& shader, const std::string& head, const Strings& first_lines, Program& loops,
                    const Strings& sizes = {});

}  // namespace pirogue::vulkan
