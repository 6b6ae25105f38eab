#include "tests/support/engines.h"

#include <map>

namespace pirogue::test {

Engine& engine_with(const Strings& backends) {
  static std::map<Strings, Engine> engines;
  return engines.try_emplace(backends, EngineOptions{.backends = backends}).first->second;
}

}  // namespace pirogue::test
