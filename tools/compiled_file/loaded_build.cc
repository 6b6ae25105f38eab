#include "tools/compiled_file/loaded_build.h"

#include "dialects/cf/cf.h"
#include "dialects/expr/expr.h"
#include "dialects/kernel/kernel.h"
#include "dialects/tensor/tensor.h"
#include "kernels/llvm/precompiled/backend.h"
#include "kernels/reference/reference.h"
#include "pir/parser.h"
#include "support/text.h"

namespace pirogue::compiled_file {

LoadedBuild::LoadedBuild(Build build, int threads) : code_(build.target, build.code) {
  for (const auto ops : {cf::ops_alone, expr::ops_alone, tensor::ops_alone, kernel::ops_alone}) context_.add(ops());
  registry_.add(reference::backend());
  reference::add_formula_kernels(context_, registry_);
  registry_.add(jit::precompiled_backend());

  Program program = parse(context_, build.program, [&](const std::string& key, const Type& type) {
    const auto forms = build.weights.extract(key);
    if (!forms || !type.static_shape()) fail("there is no weight {} of {}", quote(key), type);
    return weights_[key] = Weight(type.dtype(), type.static_shape().value(), forms.mapped());
  });
  executables_.emplace(
      Executable({std::move(program), std::move(build.plan)}, registry_, {.threads = threads}, &code_));
}

}  // namespace pirogue::compiled_file
