#include "tests/support/run.h"

#include "tests/support/text_program.h"

namespace pirogue::test {

Executable compile(std::string_view text, const Strings& backends, const CompileOptions& options) {
  CompileOptions checked = options;
  checked.checks_shapes = true;
  return {parse_text(text, backends), engine_with(backends).registry(), checked};
}

Executable compile_plainly(std::string_view text) { return compile(text, kReference, {.optimize = false}); }

}  // namespace pirogue::test
