#include "tools/cli/progress.h"

namespace pirogue::cli {

void Progress::end_call(const arrays::NamedArrays& outputs) {
  const Clock::time_point now = Clock::now();
  const bool is_last_report = ++done_ == calls_ && last_report_ != start_;
  if (calls_ < 2 || (!is_last_report && now - last_report_ < std::chrono::seconds(1))) return;
  last_report_ = now;
  const double each = std::chrono::duration<double>(now - start_).count() / static_cast<double>(done_);
  std::string line =
      fmt::format("call {} of {}, {:.0f} s left", done_, calls_, each * static_cast<double>(calls_ - done_));
  for (const auto& [name, tensor] : outputs) {
    if (tensor.size() == 1) line += fmt::format(", {} {:g}", name, tensor.floats()[0]);
  }
  fmt::print(stderr, "{}\n", line);
}

}  // namespace pirogue::cli
