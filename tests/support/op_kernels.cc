#include "tests/support/op_kernels.h"

#include <fmt/ranges.h>

#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {

void expect_sound_kernel(const std::string& inputs, const std::string& body, const Strings& results,
                         const std::string& kernel, const std::vector<NamedTensors>& calls, Tolerance tolerance) {
  SCOPED_TRACE(body);
  const std::string all = fmt::format("{}", fmt::join(results, ", ")),
                    text = program_text(inputs, body + "\ncf.return " + all);
  expect_like_reference(text, kernel, calls, tolerance);
  Strings outer;
  for (const std::string& result : results) outer.push_back(result + "_outer");
  // Both sides are the same, but only a call tells which is taken.
  const std::string branch =
      fmt::format("{0} = cf.if %taken then {{\n{1}\ncf.yield {2}\n}} else {{\n{1}\ncf.yield {2}\n}}\ncf.return {0}",
                  fmt::join(outer, ", "), body, all);
  const Executable several = compile(text, {"llvm"}, {.threads = 3}), one = compile(text, {"llvm"}, {.threads = 1}),
                   in_region = compile(program_text(inputs + ", %taken: bool[]", branch), {"llvm"});
  for (NamedTensors call : calls) {
    const std::vector<Tensor> expected = one.run(call);
    EXPECT_THAT(several.run(call), AreCloseTo(expected, kExact));
    call["taken"] = bools({}, {1});
    EXPECT_THAT(in_region.run(call), AreCloseTo(expected, tolerance));
  }
}

}  // namespace pirogue::test
