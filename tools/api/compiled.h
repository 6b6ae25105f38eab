#pragma once

#include <set>

#include "tools/api/options.h"
#include "tools/variants.h"

namespace pirogue {

/// A model has an engine to itself, so loading one changes nothing that another reads.
struct Model::Compiled {
  using Opener = std::function<SourceModel(Context&)>;

  /// `location` stands in front of errors. Without `read_again`, the source program is kept in memory.
  static std::shared_ptr<Compiled> make(const Opener& open, const Path& location, const Options& options,
                                        const Variants::Reader& read_again = nullptr);
  Compiled(const Opener& open, const Path& location, const Options& given, Variants::Reader read_again);

  /// Gives `use` a copy of the source at `stage`, in a context of its own, with the state as it is now.
  void with_copy(Stage stage, const std::function<void(Program&)>& use) const;
  /// Runs the passes up to `stage`, under the model's options.
  void lower(Program& copy, Stage stage) const;
  /// What most calls run, at the stage `plan`.
  const Program& program() const { return variants->usual().program(); }

  Options options;
  std::shared_ptr<MemoryBudget> budget = BudgetScope::current();
  Engine engine;
  std::optional<Path> weights_path;
  /// The program as it was read, which is what is differentiated, saved and specialised.
  std::optional<Program> source;
  Variants::Reader read_source;
  /// Always present.
  std::optional<Variants> variants;
  std::vector<Port> inputs, optional_inputs, outputs;
  Metadata metadata;
  /// Of a frozen model: the weights that saving leaves as they are.
  std::set<std::string> kept_weights;
  std::map<std::string, std::vector<StatedSize>> stated_shapes;
};

}  // namespace pirogue
