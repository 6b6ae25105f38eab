#include "support/text.h"
#include "support/threads.h"
#include "tools/cli/commands.h"

namespace pirogue::cli {
namespace {

void print_processors(const std::string& kind, const Arguments& arguments) {
  try {
    const Engine engine({.plugins = arguments.plugins, .device = kind});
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

void devices(const Arguments& arguments) {
  const Strings kinds = device_kinds(arguments.plugins);
  const Engine on_host(engine_options(arguments));
  fmt::print("{:<10} {} threads: {}\n", "cpu", default_threads(), join(on_host.registry().backends()));
  for (const std::string& kind : kinds) print_processors(kind, arguments);
}

}  // namespace pirogue::cli
