#pragma once

#include "tools/api/model.h"

/// An input that is written out on the command line: a number, `true` or `false`, or a list such as `1,2,3` or
/// `[[1,2],[3,4]]`.
namespace pirogue::cli {

bool is_literal(const std::string& text);
/// In the dtype of `port`, and with axes of size 1 in front to make up its rank.
Tensor parse_literal(const std::string& text, const Port& port);

}  // namespace pirogue::cli
