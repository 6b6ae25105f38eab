// What is written is read back here. tests/python/test_onnx_writing.py holds it to ONNX Runtime.

#include <gmock/gmock.h>

#include "tests/support/matchers.h"
#include "tests/support/random_program.h"
#include "tests/support/run.h"
#include "tests/support/temp_folder.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"
#include "translator/load.h"
#include "translator/onnx/write/writer.h"

namespace pirogue::test {
namespace {

std::vector<Tensor> run_file(const Path& path, const NamedTensors& inputs) {
  return Executable(load(context(), path), engine_with(kReference).registry()).run(inputs);
}

TEST(OnnxWriter, RandomProgramsComeBackTheSame) {
  const TempFolder folder;
  for (uint64_t seed = 0; seed < 30; ++seed) {
    const std::string text = random_program(seed);
    onnx::write(parse_text(text), folder / "m.onnx", 14 + static_cast<int64_t>(seed % 10));
    const NamedTensors inputs = random_program_inputs(seed, 3);
    EXPECT_THAT(run_file(folder / "m.onnx", inputs), AreCloseTo(compile_plainly(text).run(inputs), {1e-4, 1e-5}))
        << text;
  }
}

TEST(OnnxWriter, PutsWeightsThatAreTooManyInAFileOfTheirOwn) {
  const TempFolder folder;
  const Tensor first = random_tensor({40, 30}, 1), second = random_tensor({999}, 2, DType::I32);
  const Program program =
      parse_text(program_text("", constant_line("a", first) + constant_line("b", second) + "cf.return %a, %b"));
  onnx::write(program, folder / "whole.onnx");
  EXPECT_FALSE(exists(folder / "whole.onnx.data"));
  onnx::write(program, folder / "m.onnx", onnx::kUsualOpset, {}, first.byte_size());
  EXPECT_LT(file_size(folder / "m.onnx"), second.byte_size());
  EXPECT_THAT(run_file(folder / "m.onnx", {}), AreCloseTo({first, second}, kExact));
}

}  // namespace
}  // namespace pirogue::test
