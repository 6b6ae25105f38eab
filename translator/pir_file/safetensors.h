#pragma once

#include <functional>

#include "pir/printer.h"
#include "support/files.h"

namespace pirogue::pir_file {

struct WeightsFile {
  Weights weights;
  /// What ties the file to one text. Empty in a file that Pirogue did not write.
  std::string id;
};

WeightsFile read_safetensors(const FileBytes& content);
/// Gives the bytes to `write`, piece by piece.
void write_safetensors(const WeightsFile& content, const std::function<void(std::string_view)>& write);

}  // namespace pirogue::pir_file
