#include "tools/cli/interrupt.h"

#include <csignal>

namespace pirogue::cli {
namespace {

std::atomic<bool> interrupted = false;

void catch_once(int) {
  interrupted = true;
  std::signal(SIGINT, SIG_DFL);
}

}  // namespace

InterruptCatcher::InterruptCatcher() { std::signal(SIGINT, catch_once); }

InterruptCatcher::~InterruptCatcher() { std::signal(SIGINT, SIG_DFL); }

const std::atomic<bool>& InterruptCatcher::flag() { return interrupted; }

void end_if_interrupted() {
  if (interrupted) std::raise(SIGINT);
}

}  // namespace pirogue::cli
