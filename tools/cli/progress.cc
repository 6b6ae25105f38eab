#include "tools/cli/progress.h"

#include "support/terminal.h"

namespace pirogue::cli {
namespace {

constexpr size_t kBarWidth = 24;
constexpr const char* kEraseLine = "\r\x1B[K";

}  // namespace

Progress::Progress(size_t calls) : calls_(calls), columns_(terminal_columns(stderr)) {}

std::string Progress::status(const arrays::NamedArrays& outputs) const {
  const double each = std::chrono::duration<double>(last_report_ - start_).count() / static_cast<double>(done_);
  std::string line =
      fmt::format("call {} of {}, {:.0f} s left", done_, calls_, each * static_cast<double>(calls_ - done_));
  for (const auto& [name, tensor] : outputs) {
    if (tensor.size() == 1) line += fmt::format(", {} {:g}", name, tensor.floats()[0]);
  }
  return line;
}

void Progress::end_call(const arrays::NamedArrays& outputs) {
  const Clock::time_point now = Clock::now();
  const bool is_last = ++done_ == calls_, has_bar = columns_ > 0;
  const bool is_due = now - last_report_ >= std::chrono::milliseconds(has_bar ? 100 : 1000);
  const bool is_needed = has_bar ? is_last || !is_drawn_ : is_last && last_report_ != start_;
  if (calls_ < 2 || (!is_due && !is_needed)) return;
  last_report_ = now;
  if (!has_bar) return fmt::print(stderr, "{}\n", status(outputs));
  const std::string bar(kBarWidth * done_ / calls_, '#');
  // A line that wraps could not be erased.
  const std::string line = fmt::format("[{:<{}}] {}", bar, kBarWidth, status(outputs)).substr(0, columns_ - 1);
  fmt::print(stderr, "{}{}{}", kEraseLine, line, is_last ? "\n" : "");
  is_drawn_ = !is_last;
}

void Progress::erase() {
  if (is_drawn_) std::fputs(kEraseLine, stderr);
  is_drawn_ = false;
}

}  // namespace pirogue::cli
