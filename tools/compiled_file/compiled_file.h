#pragma once

#include "executor/runtime/plan.h"
#include "support/digest.h"
#include "support/files.h"
#include "support/machine_code.h"
#include "support/metadata.h"

/// The `.pirx` format, which docs/compiling.md lays out.
namespace pirogue::compiled_file {

/// It covers the container, the plan, the kernels' descriptors, the microkernels' keys and arguments, and the formats
/// of packed weights. Every earlier one must stay readable.
inline constexpr uint32_t kVersion = 1;

/// A model, compiled for one target.
struct Build {
  CpuTarget target;
  /// The text of the program at the stage `plan`. Its ops describe the kernels, and serve the shapes that no code does.
  std::string program;
  /// By their keys in that text.
  std::map<std::string, WeightForms> weights;
  runtime::Plan plan;
  CodeImage code;
};

/// What does not depend on the target.
struct Description {
  Metadata metadata;
  std::map<std::string, std::vector<StatedSize>> stated_shapes;
};

struct Contents {
  Description description;
  Build build;
};

/// Checks the whole file, and reads the best of its builds that this CPU can run. The weights stay where they lie.
Contents read(const FileBytes& file);

/// Replaces the file at once, when it is whole.
class Writer {
 public:
  explicit Writer(const Path& path);

  void add(const Build& build);
  void finish(const Description& description);

 private:
  void write(std::string_view bytes);
  uint64_t write_blob(std::string_view bytes);

  AtomicFile file_;
  Digester digester_;
  uint64_t size_ = 0;
  /// By their digests, so that builds share equal weights.
  std::map<std::string, uint64_t> blob_offsets_;
  std::vector<std::pair<CpuTarget, std::string>> builds_;
};

}  // namespace pirogue::compiled_file
