#pragma once

#include "tools/cli/media/media.h"
#include "translator/arrays/npz.h"

namespace pirogue::cli {

/// From a text file with one on each line.
Labels read_labels(const Path& path);

/// Prints the type and the values of each output, or their range. Under one that has a score for each label go the
/// best. With `may_classify` and no labels, a lone row of many scores gets the best indices.
/// Returns whether it printed any of those.
bool print_summary(const arrays::NamedArrays& outputs, const Labels& labels, bool may_classify);

}  // namespace pirogue::cli
