#include "tools/cli/flags.h"

#include <pirogue/version.h>

#include <cstring>

#include "support/signals.h"
#include "support/threads.h"
#include "tools/cli/picture_flags.h"

namespace pirogue::cli {
namespace {

constexpr int kBadInput = 1, kBadUsage = 2;

void add_outputs(CLI::App& sub, Arguments& arguments) {
  CLI::Option* output = sub.add_option("-o,--output", arguments.output,
                                       "A .npz or .png file for one call, or a folder/ that gets a file for each")
                            ->type_name("PATH");
  sub.add_flag("--png", arguments.png, "Fill that folder with PNGs, in place of .npz files")->needs(output);
  const auto set_range = [&](const std::string& text) {
    const auto low = parse_fraction(text.substr(0, text.find(','))),
               high = parse_fraction(text.substr(text.find(',') + 1));
    if (!low || !high || *low == *high) {
      throw UsageError(fmt::format("--range takes BLACK,WHITE, as in 0,255; found {}", text));
    }
    arguments.range = {*low, *high};
  };
  sub.add_option_function<std::string>("--range", set_range,
                                       "The values that are black and white in a PNG; by default, 0,1")
      ->type_name("BLACK,WHITE")
      ->needs(output);
  sub.add_option("--labels", arguments.labels, "A classifier's labels, one on each line; the summary shows the best")
      ->type_name("FILE");
}

/// The flags exclude those in `others`.
void add_session(CLI::App& sub, Arguments& arguments, const std::vector<CLI::Option*>& others = {}) {
  const auto add_carries = [&](const Strings& pairs) {
    for (const std::string& pair : pairs) {
      const size_t equals = pair.find('=');
      if (equals == std::string::npos) throw UsageError(fmt::format("--carry takes OUTPUT=INPUT; found {}", pair));
      arguments.carries.push_back({pair.substr(0, equals), pair.substr(equals + 1)});
    }
    arguments.in_session = true;
  };
  CLI::Option* carry = sub.add_option_function<Strings>(
                              "--carry", add_carries,
                              "Give this output to the next call as that input; may be repeated; implies --session")
                           ->type_name("OUTPUT=INPUT")
                           ->allow_extra_args(false);
  CLI::Option* session = sub.add_flag("--session", arguments.in_session,
                                      "Carry each output present.X to the next call's input past_key_values.X");
  for (CLI::Option* other : others) other->excludes(carry, session);
}

}  // namespace

void add_threads(CLI::App& sub, Arguments& arguments) {
  sub.add_option("--threads", arguments.threads, "Default: OMP_NUM_THREADS, or what the CPU quota and affinity allow")
      ->check(CLI::Range(1, kMaxThreads));
}

void add_memory_limit(CLI::App& sub, Arguments& arguments) {
  sub.add_option("--memory-limit", arguments.memory_limit,
                 "For weights and tensors, as in 512MiB; going over is an error")
      ->transform(CLI::AsSizeValue(true).description(""))
      ->type_name("SIZE");
}

void add_inputs(CLI::App& sub, Arguments& arguments) {
  sub.add_option("INPUT", arguments.inputs,
                 "NAME=VALUE, all of which make one call; or FILE.npz, each of which is one. A VALUE is a .npy file, a "
                 "picture, a sound, a folder of pictures or sounds, a number, or a list such as 1,2,3")
      ->type_name("");
  add_picture_flags(sub, arguments);
  sub.add_option("--max-trips", arguments.limits.max_trips,
                 "End a loop that would make more trips than this, with an error")
      ->check(CLI::Range(int64_t{0}, std::numeric_limits<int64_t>::max()).description(""))
      ->type_name("N");
}

void add_run_flags(CLI::App& sub, Arguments& arguments) {
  add_inputs(sub, arguments);
  add_session(sub, arguments);
  add_outputs(sub, arguments);
  CLI::Option* saved_state = sub.add_option("--save-state", arguments.saved_state,
                                            "After the last call, save each state variable; --params reads that back")
                                 ->type_name("FILE.npz");
  sub.add_option("--save-every", arguments.save_every, "Save the state after every so many calls too")
      ->type_name("N")
      ->check(CLI::Range(1, INT_MAX).description(""))
      ->needs(saved_state);
  sub.add_option("--timeout", arguments.timeout, "End a call that takes longer than this, with an error")
      ->type_name("SECONDS")
      ->check(CLI::NonNegativeNumber.description(""));
  sub.add_option("--epochs", arguments.epochs, "Go through the inputs so many times")
      ->type_name("N")
      ->check(CLI::Range(1, INT_MAX).description(""));
}

void add_bench_flags(CLI::App& sub, Arguments& arguments) {
  add_inputs(sub, arguments);
  sub.add_option("--seconds", arguments.seconds, "How long to repeat a single input")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  sub.add_flag("--json", arguments.json, "Print one JSON object");
  CLI::Option* profile =
      sub.add_flag("--profile", arguments.profile, "List the total time of each kernel, and then of each instruction");
  CLI::Option* trace =
      sub.add_option("--trace", arguments.trace, "Write a trace that Perfetto opens")->type_name("FILE");
  add_session(sub, arguments, {profile, trace});
  sub.footer(
      "With one input, the time of a call is the median of warm calls. With several, it is the mean over one pass\n"
      "of the second to the last, so that each shape is new. With none, inputs are zeros in their declared shapes.");
}

int run_program(const char* name, const char* summary, void (*add_commands)(CLI::App&, Arguments&), int argc,
                char** argv) {
  const auto complain = [&](int status, const char* message) {
    std::fprintf(stderr, "%s: %s\n", name, message);
    end_if_interrupted();
    return status;
  };
  try {
    Arguments arguments;
    arguments.files_stay = true;
    CLI::App app(summary, name);
    app.require_subcommand(1);
    app.set_version_flag("--version", PIROGUE_VERSION);
    app.footer("Exit status: 0 for success, 1 for a bad model or input or a failed comparison, 2 for wrong usage.");
    add_commands(app, arguments);
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app.exit(error) == 0 ? 0 : kBadUsage;
    }
    if (std::fflush(stdout) != 0) fail("cannot write to standard output: {}", std::strerror(errno));
    return 0;
  } catch (const UsageError& error) {
    return complain(kBadUsage, error.what());
  } catch (const std::bad_alloc&) {
    return complain(kBadInput, "out of memory");
  } catch (const std::exception& error) {
    return complain(kBadInput, error.what());
  }
}

}  // namespace pirogue::cli
