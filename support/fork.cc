#include "support/fork.h"

#include <pthread.h>

#include "support/thread_state.h"

namespace pirogue {
namespace {

// A fork goes before new guards, or threads that take turns to compile would keep it waiting.
constexpr pthread_rwlock_t kOpenGate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t gate = kOpenGate;
/// One more in a child than in its parent.
uint32_t generation = 1;

// The thread that forks may have a guard itself: MPI starts a helper as a model loads.
void before_fork() {
  if (thread_state.fork_guards > 0) pthread_rwlock_unlock(&gate);
  pthread_rwlock_wrlock(&gate);
}

void in_parent() {
  pthread_rwlock_unlock(&gate);
  if (thread_state.fork_guards > 0) pthread_rwlock_rdlock(&gate);
}

void in_child() {
  ++generation;
  gate = kOpenGate;
  if (thread_state.fork_guards > 0) pthread_rwlock_rdlock(&gate);
}

[[gnu::constructor]] void watch_forks() { pthread_atfork(before_fork, in_parent, in_child); }

}  // namespace

ForkGuard::ForkGuard() {
  if (thread_state.fork_guards++ == 0) pthread_rwlock_rdlock(&gate);
}

ForkGuard::~ForkGuard() {
  if (--thread_state.fork_guards == 0) pthread_rwlock_unlock(&gate);
}

void Turn::lock() {
  while (holder_.exchange(generation) == generation) holder_.wait(generation);
}

void Turn::unlock() {
  holder_ = 0;
  holder_.notify_one();
}

}  // namespace pirogue
