#include "support/text.h"
#include "support/threads.h"
#include "tools/cli/commands.h"

namespace pirogue::cli {
namespace {

void print_processors(const std::string& kind, const EngineOptions& options) {
  try {
    const Engine engine({.plugins = options.plugins, .device = kind});
    const std::vector<Processor> processors = engine.registry().device()->processors();
    for (size_t i = 0; i < processors.size(); ++i) {
      const auto& [name, features] = processors[i];
      fmt::print("{:<10} {}{}{}\n", fmt::format("{}:{}", kind, i), name, features.empty() ? "" : ": ", join(features));
    }
  } catch (const Error& error) {
    fmt::print("{:<10} none: {}\n", kind, error.what());
  }
}

}  // namespace

void devices(const Options& options) {
  const Strings kinds = device_kinds(options.engine.plugins);
  const Engine on_host(options.engine);
  fmt::print("{:<10} {} threads: {}\n", "cpu", default_threads(), join(on_host.registry().backends()));
  for (const std::string& kind : kinds) print_processors(kind, options.engine);
}

}  // namespace pirogue::cli
