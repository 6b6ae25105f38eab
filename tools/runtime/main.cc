// The program `pirogue-run`.

#include "support/control_group.h"
#include "support/memory.h"
#include "tools/cli/flags.h"
#include "translator/arrays/npz.h"

namespace pirogue::cli {
namespace {

CLI::App& add_command(CLI::App& app, const char* name, const char* summary, Arguments& arguments,
                      void (*command)(const Arguments&)) {
  CLI::App& sub = *app.add_subcommand(name, summary);
  sub.callback([&arguments, command] {
    const BudgetScope counted(budget_of(arguments.memory_limit));
    command(arguments);
  });
  sub.add_option("MODEL", arguments.model, "A file from pirogue compile; the machine code in it is run")
      ->required()
      ->type_name("");
  sub.add_option_function<std::string>(
         "--params", [&](const std::string& path) { arguments.weights = path; }, "Start from this saved state")
      ->type_name("FILE.npz");
  add_threads(sub, arguments);
  add_memory_limit(sub, arguments);
  return sub;
}

void add_commands(CLI::App& app, Arguments& arguments) {
  add_run_flags(add_command(app, "run", "Run a model, and print a summary of each output or save them", arguments, run),
                arguments);
  add_bench_flags(add_command(app, "bench", "Time a model", arguments, bench), arguments);
}

}  // namespace

Model load_model(const Arguments& arguments) {
  Model model =
      Model::load_compiled(arguments.model, {.threads = arguments.threads, .memory_limit = arguments.memory_limit});
  if (arguments.weights) {
    const arrays::NamedArrays state = arrays::read_npz(*arguments.weights);
    with_location(arguments.weights->string(), [&] { model.set_state({state.begin(), state.end()}); });
  }
  return model;
}

Path library_folder() { return std::filesystem::read_symlink("/proc/self/exe").parent_path() / PIROGUE_BIN_TO_LIB; }

}  // namespace pirogue::cli

int main(int argc, char** argv) {
  return pirogue::cli::run_program("pirogue-run", "Runs models that Pirogue has compiled ahead of time.",
                                   pirogue::cli::add_commands, argc, argv);
}
