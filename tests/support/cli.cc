#include "tests/support/cli.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/error.h"

namespace pirogue::test {

CliResult run_program(const TempFolder& folder, Strings arguments, const std::function<void(pid_t)>& meanwhile) {
  std::vector<char*> argv;
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  const TempFolder streams;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, (streams / "out").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, (streams / "err").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addchdir_np(&actions, folder.path().c_str());
  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);

  if (error == 0 && meanwhile) meanwhile(child);
  int status = 0;
  if (error != 0 || waitpid(child, &status, 0) != child) fail("cannot run {}", arguments[0]);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), streams.read("out"), streams.read("err")};
}

CliResult run_cli(const TempFolder& folder, Strings arguments, const std::function<void(pid_t)>& meanwhile) {
  arguments.insert(arguments.begin(), PIROGUE_CLI);
  return run_program(folder, std::move(arguments), meanwhile);
}

std::string output_of_cli(const TempFolder& folder, Strings arguments) {
  const CliResult result = run_cli(folder, std::move(arguments));
  EXPECT_EQ(result.status, 0) << result.err;
  return result.out;
}

}  // namespace pirogue::test
