#pragma once

#include <set>

#include "tools/api/compiled.h"
#include "tools/api/options.h"
#include "tools/variants.h"

namespace pirogue {

/// A model that was compiled as it loaded, and keeps its source. It has an engine to itself, so loading one changes
/// nothing that another reads.
struct JitModel : Model::Compiled {
  using Opener = std::function<SourceModel(Context&)>;

  /// `location` stands in front of errors. Without `read_again`, the source program is kept in memory.
  static std::shared_ptr<JitModel> make(const Opener& open, const Path& location, const Options& options,
                                        const Variants::Reader& read_again = nullptr);
  JitModel(const Opener& open, const Path& location, const Options& given, Variants::Reader read_again);
  /// Fails for a model from a compiled file.
  static const JitModel& of(const Model::Compiled& model);

  const Executables& executables() const override { return *variants; }
  /// Gives `use` a copy of the source at `stage`, in a context of its own, with the state as it is now.
  void with_copy(Stage stage, const std::function<void(Program&)>& use) const;
  /// Runs the passes up to `stage`, under the model's options.
  void lower(Program& copy, Stage stage) const;

  Options options;
  Engine engine;
  std::optional<Path> weights_path;
  /// The program as it was read, which is what is differentiated, saved and specialised.
  std::optional<Program> source;
  Variants::Reader read_source;
  /// Always present.
  std::optional<Variants> variants;
  /// Of a frozen model: the weights that saving leaves as they are.
  std::set<std::string> kept_weights;
};

}  // namespace pirogue
