#pragma once

#include "tools/cli/calls.h"
#include "translator/arrays/npz.h"

namespace pirogue::cli {

/// Where `-o` puts the outputs of each call.
class Destination {
 public:
  /// Fails now for a path that cannot serve, since a run may take hours.
  Destination(const Arguments& arguments, const Calls& calls);

  void write(size_t call, const arrays::NamedArrays& outputs) const;

 private:
  Path file_for(size_t call) const;

  Path path_;
  bool is_folder_, is_png_;
  Channels channels_;
  Floats range_;
  /// Without suffixes. Empty if the calls are numbered.
  Strings names_;
};

bool names_folder(const std::string& path);

}  // namespace pirogue::cli
