#include "support/terminal.h"

#include <sys/ioctl.h>

#include <cstdlib>
#include <string_view>

namespace pirogue {

size_t terminal_columns(std::FILE* stream) {
  const char* kind = std::getenv("TERM");
  winsize size{};
  if ((kind && std::string_view(kind) == "dumb") || ioctl(fileno(stream), TIOCGWINSZ, &size) != 0) return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace pirogue
