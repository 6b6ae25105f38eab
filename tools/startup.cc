#include "tools/startup.h"

#include "executor/executable.h"
#include "translator/load.h"

namespace pirogue {

NamedTensors run_startup(const Path& path, int64_t seed, const std::vector<Path>& plugins) {
  // It runs once, and each machine should begin alike.
  Engine engine({.backends = Strings{}, .plugins = plugins});
  Program program = load(engine.context(), path, {.initial = NamedTensors(), .seed = seed});
  return with_location(path.string(), [&] {
    if (!program.inputs().empty()) fail("this is not a startup program: it has inputs");
    const Executable startup(std::move(program), engine.registry(), {.optimize = false});
    startup.run({});
    return startup.state();
  });
}

}  // namespace pirogue
