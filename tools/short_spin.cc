// OpenMP's idle threads spin for milliseconds before they sleep. When another process wants a core, each kernel then
// waits out a whole spin, and a call takes fifty times as long. A short spin costs nothing on a quiet machine.
//
// libgomp reads its settings as it is loaded, so this is a library of its own, which is initialised before that.

#include <cstdlib>

namespace {

[[gnu::constructor]] void shorten_spin() {
  if (!std::getenv("OMP_WAIT_POLICY")) setenv("GOMP_SPINCOUNT", "2000", /*replace=*/0);
}

}  // namespace
