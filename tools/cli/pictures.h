#pragma once

#include "tools/cli/commands.h"
#include "tools/cli/media/media.h"

namespace pirogue::cli {

struct PictureInput {
  /// With a batch of one, in the dtype and the layout of its port.
  Tensor tensor;
  /// As it was decoded, and before any crop or padding.
  Size original, resized;
};

/// Makes inputs of pictures, as the flags say, and for the rest as the model's configuration does.
class PictureReader {
 public:
  /// Reads `--config`, or else any inference.yml beside the model.
  explicit PictureReader(const Arguments& arguments);

  PictureInput read(const Path& path, const Port& port) const;
  /// Every part is present. Fails, naming the flags, where neither they nor the configuration state one.
  Preprocessing preprocessing_for(const Port& port) const;
  const Labels& labels() const { return config_.labels; }

 private:
  Preprocessing flags_;
  int64_t max_pixels_;
  Path config_path_;
  ModelConfig config_;
};

}  // namespace pirogue::cli
