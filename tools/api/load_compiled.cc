#include "support/control_group.h"
#include "support/fork.h"
#include "tools/api/compiled.h"
#include "tools/api/option_values.h"
#include "tools/compiled_file/loaded_build.h"

namespace pirogue {
namespace {

struct PrecompiledModel : Model::Compiled {
  PrecompiledModel(compiled_file::Contents contents, int threads) : build(std::move(contents.build), threads) {
    metadata = std::move(contents.description.metadata);
    stated_shapes = std::move(contents.description.stated_shapes);
    describe_ports();
  }

  const Executables& executables() const override { return build.executables(); }

  compiled_file::LoadedBuild build;
};

}  // namespace

Model Model::load_compiled(const Path& path, const Options& options) {
  if (options != Options{.threads = options.threads, .memory_limit = options.memory_limit}) {
    fail("a compiled model takes only the options threads and memory_limit; the others are given when it is compiled");
  }
  const int threads = checked_threads(options);
  const ForkGuard guard;
  const BudgetScope counted(budget_of(options.memory_limit));
  const FileBytes file(path);
  return with_location(path.string(),
                       [&] { return Model(std::make_shared<PrecompiledModel>(compiled_file::read(file), threads)); });
}

}  // namespace pirogue
