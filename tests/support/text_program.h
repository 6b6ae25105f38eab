#pragma once

#include <string>
#include <string_view>

#include "executor/passes/pipeline.h"
#include "pir/program.h"
#include "tests/support/engines.h"

namespace pirogue::test {

/// A whole text from its inputs (`%x: f32[N]`) and its body, whose last op is `cf.return`. The outputs are named
/// out0, out1, ...
std::string program_text(std::string_view inputs, std::string_view body);
/// The line that defines `%name`.
std::string constant_line(std::string_view name, const Tensor& value);

Program parse_text(std::string_view text, const Strings& backends = kReference);
/// These two verify the program after each pass.
Program after_passes(std::string_view text, const Strings& passes, const Strings& backends = kReference);
Program at_stage(std::string_view text, Stage stage, const Strings& backends = kCpuBackends);

std::string text_of(const Program& program);
/// The text without names or origins, so that equal computations compare equal.
std::string structure_of(const Program& program);
std::string structure_of(std::string_view text);

/// In program order, inside regions too, but without constants and terminators.
Strings op_names(const Program& program);
/// Each kernel call, as in `onednn f32 conv + relu`.
Strings kernel_choices(const Program& program);
/// The first input or result with this name.
Value* value_named(const Program& program, std::string_view name);

}  // namespace pirogue::test
