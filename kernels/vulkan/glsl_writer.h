#pragma once

#include "kernels/vulkan/shader.h"
#include "pir/program.h"

namespace pirogue::vulkan {

/// Adds a function to the body of `shader`, after what it calls: `head`, `first_lines`, and the scalar `expr` kernel
/// `loops`, which it changes. Each input of that stands for the buffer or the variable of its name, and size `i` for
/// `sizes[i]`. With an `expr.all_reduce`, the shader has the parameters `lanes` and `spacing`.
///
/// Throws `Declined` for a function that GLSL has not in f64.
void write_function(Shader& shader, const std::string& head, const Strings& first_lines, Program& loops,
                    const Strings& sizes = {});

}  // namespace pirogue::vulkan
