#include "support/signals.h"

#include <csignal>

#include "support/process.h"

namespace pirogue {
namespace {

std::atomic<bool> was_signalled = false, was_caught = false;
std::atomic<std::atomic<bool>*> watched_flag;
struct sigaction previous;

void note_and_pass_on(int signal, siginfo_t* info, void* context) {
  (previous.sa_flags & SA_SIGINFO) != 0 ? previous.sa_sigaction(signal, info, context) : previous.sa_handler(signal);
  was_signalled = true;
  *watched_flag = true;
}

bool has_handler() {
  struct sigaction current = {};
  sigaction(SIGINT, nullptr, &current);
  // A child that was forked during a run finds ours still in place.
  if (current.sa_sigaction != note_and_pass_on) previous = current;
  return previous.sa_handler != SIG_DFL && previous.sa_handler != SIG_IGN;
}

void catch_once(int) {
  was_caught = true;
  std::signal(SIGINT, SIG_DFL);
}

}  // namespace

SignalWatch::SignalWatch(std::atomic<bool>& flag) : is_watching_(is_main_thread() && has_handler()) {
  if (!is_watching_) return;
  was_signalled = false;
  watched_flag = &flag;
  struct sigaction own = previous;
  own.sa_sigaction = note_and_pass_on;
  own.sa_flags |= SA_SIGINFO;
  sigaction(SIGINT, &own, nullptr);
}

SignalWatch::~SignalWatch() {
  if (is_watching_) sigaction(SIGINT, &previous, nullptr);
}

bool SignalWatch::saw_signal() const { return is_watching_ && was_signalled; }

InterruptCatcher::InterruptCatcher() { std::signal(SIGINT, catch_once); }
InterruptCatcher::~InterruptCatcher() { std::signal(SIGINT, SIG_DFL); }
const std::atomic<bool>& InterruptCatcher::flag() { return was_caught; }

void end_if_interrupted() {
  if (was_caught) std::raise(SIGINT);
}

}  // namespace pirogue
