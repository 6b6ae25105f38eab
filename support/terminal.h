#pragma once

#include <cstddef>
#include <cstdio>

namespace pirogue {

/// The width of the terminal that `stream` goes to. Zero if it goes to none, or to one that cannot redraw a line.
size_t terminal_columns(std::FILE* stream);

}  // namespace pirogue
