#pragma once

#include "tools/api/model.h"
#include "tools/variants.h"

namespace pirogue {

/// The dialects of `options`, and no back end: enough to build, read and write programs.
EngineOptions without_backends(const Options& options);

/// A model has an engine to itself, so loading one changes nothing that another reads.
struct Model::Compiled {
  using Reader = std::function<SourceModel(Context&)>;

  /// Within a memory budget of its own. `place` stands in front of errors.
  static std::shared_ptr<const Compiled> make(const Reader& read, const Path& place, const Options& options);
  Compiled(Options given, std::shared_ptr<Engine> own, Program read, Program usual);

  /// Gives `use` a copy of the source at `stage`, in a context of its own, with the state as it is now.
  void with_copy(Stage stage, const std::function<void(Program&)>& use) const;
  /// What most calls run, at the stage `plan`.
  const Program& program() const { return variants.usual().program(); }

  Options options;
  std::shared_ptr<Engine> engine;
  std::optional<Path> weights_path;
  /// As it was read. It is what is differentiated, saved, and compiled for other forms of call.
  Program source;
  Variants variants;
  std::vector<Port> inputs, optional_inputs, outputs;
};

}  // namespace pirogue
