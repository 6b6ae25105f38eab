#include "tests/support/consumers.h"

#include <dlfcn.h>

#include "dialects/expr/transforms/schedule.h"
#include "kernels/fused/cpp_source.h"
#include "kernels/reference/loop_evaluator.h"
#include "tests/support/cli.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

std::vector<Tensor> copies_of(std::vector<Tensor> tensors) {
  for (Tensor& tensor : tensors) tensor = Tensor::copy_of(tensor.dtype(), tensor.shape(), tensor.data());
  return tensors;
}

std::vector<Tensor> after_calls(const LoopFunction& function, const std::vector<Tensor>& buffers,
                                const std::vector<Ints>& calls) {
  std::vector<Tensor> copies = copies_of(buffers);
  std::vector<void*> addresses;
  for (const Tensor& copy : copies) addresses.push_back(copy.data());
  for (const Ints& sizes : calls) function(addresses.data(), sizes.data());
  return copies;
}

}  // namespace

Consumers::Consumers(Strings kernels) : kernels_(std::move(kernels)) {
  std::string source(fused::cpp_prelude());
  for (size_t i = 0; i < kernels_.size(); ++i) {
    Program kernel = parse_text(kernels_[i]);
    source += fused::cpp_function(kernel, fmt::format("kernel_{}", i));
  }
  const TempFolder folder;
  folder.write("kernels.cc", source);
  const CliResult result =
      run_program(folder, {PIROGUE_CXX, "-std=c++20", "-shared", "-fPIC", "kernels.cc", "-o", "kernels.so"});
  if (result.status != 0) fail("the C++ does not compile: {}", result.err);
  library_.reset(dlopen((folder / "kernels.so").c_str(), RTLD_NOW), dlclose);
}

std::map<std::string, std::vector<Tensor>> Consumers::run(size_t kernel, const std::vector<Tensor>& buffers,
                                                          const std::vector<Ints>& calls) const {
  Program loops = parse_text(kernels_.at(kernel));
  const std::vector<Tensor> evaluated = copies_of(buffers);
  for (const Ints& sizes : calls) reference::evaluate_loops(loops, evaluated, sizes);
  const LoopFunction generated = engine_with(kCpuBackends).registry().loop_compiler("llvm")(loops);
  const auto compiled = reinterpret_cast<void (*)(void* const*, const int64_t*)>(
      dlsym(library_.get(), fmt::format("kernel_{}", kernel).c_str()));
  return {{"evaluator", evaluated},
          {"llvm", after_calls(generated, buffers, calls)},
          {"cpp", after_calls(compiled, buffers, calls)}};
}

std::string mapping_kernel(std::string_view op, DType from, DType to, int64_t lanes) {
  Program kernel(context());
  Value *input = kernel.add_input("x", Type::unranked(from)), *output = kernel.add_input("y", Type::unranked(to));
  Builder b(kernel.body());
  Value *zero = expr::index(b, 0), *count = b("expr.size", {}, {{"index", 0}});
  const expr::Loop loop = expr::build_for(b, zero, count, 1, {}, [&](Value* i, const Values&) {
    Value* x = b("expr.load", {input, i});
    Value* y = b(fmt::format("expr.{}", op), {x}, from == to ? Attributes{} : Attributes{{"to", to}});
    return b.create("expr.store", {output, i, y}).results();
  });
  b.create("expr.yield", {});
  if (lanes > 1) expr::vectorize(loop, lanes);
  return text_of(kernel);
}

}  // namespace pirogue::test
