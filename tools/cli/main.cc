#include <pirogue/version.h>

#include <CLI/CLI.hpp>
#include <cstring>

#include "support/control_group.h"
#include "support/signals.h"
#include "support/threads.h"
#include "tools/cli/commands.h"
#include "tools/cli/picture_flags.h"

namespace pirogue::cli {
namespace {

constexpr int kBadInput = 1, kBadUsage = 2;

void add_plugins(CLI::App& sub, Arguments& arguments) {
  sub.add_option("--plugin", arguments.plugins, "Load a dialect or a back end; may be repeated")
      ->type_name("LIBRARY")
      ->allow_extra_args(false);
}

void add_shape(const std::string& argument, std::map<std::string, Shape>& shapes) {
  const auto named = parse_named_shape(argument);
  if (!named) {
    throw UsageError(fmt::format("--shape takes NAME=1x3x48x320, with -1 for an open size; found {}", argument));
  }
  shapes[named->first] = named->second;
}

void check_device_name(const Arguments& arguments) {
  const std::string kind = arguments.device.substr(0, arguments.device.find(':'));
  if (arguments.plugins.empty() && kind != "cpu" && kind != "cuda" && kind != "vulkan") {
    throw UsageError(
        fmt::format("--device takes cpu, cuda, vulkan, or a plug-in's device; found {}", arguments.device));
  }
}

void check_pass_names(const Arguments& arguments) {
  if (arguments.passes.empty() && arguments.disabled_passes.empty()) return;
  Engine engine(engine_options(arguments));
  for (const Strings& names : {arguments.passes, arguments.disabled_passes}) {
    for (const std::string& name : names) {
      if (!engine.context().passes().contains(name)) {
        throw UsageError(fmt::format("there is no pass {}; opt --help lists them", name));
      }
    }
  }
}

CLI::App& add_command(CLI::App& app, const char* name, const char* summary, Arguments& arguments,
                      void (*command)(const Arguments&)) {
  CLI::App& sub = *app.add_subcommand(name, summary);
  sub.callback([&arguments, command] {
    check_device_name(arguments);
    check_pass_names(arguments);
    const BudgetScope counted(budget_of(arguments.memory_limit));
    command(arguments);
  });
  sub.add_option("MODEL", arguments.model,
                 "A Paddle, ONNX or .pir model: a file, a folder, or a path without its suffix")
      ->required()
      ->type_name("");
  sub.add_option_function<std::string>(
         "--params", [&](const std::string& path) { arguments.weights = path; },
         "The weights, if they are not beside the program; or saved state")
      ->type_name("FILE");
  sub.add_option_function<std::string>(
         "--startup", [&](const std::string& path) { arguments.startup = path; },
         "Take the weights from a run of this startup program")
      ->type_name("FILE");
  sub.add_option_function<uint32_t>(
         "--seed", [&](uint32_t seed) { arguments.seed = seed; }, "For the random ops that have no seed of their own")
      ->type_name("N");
  sub.add_option("--memory-limit", arguments.memory_limit,
                 "For weights and tensors, as in 512MiB; going over is an error")
      ->transform(CLI::AsSizeValue(true).description(""))
      ->type_name("SIZE");
  add_plugins(sub, arguments);
  return sub;
}

void add_compile_flags(CLI::App& sub, Arguments& arguments) {
  sub.add_option("--device", arguments.device, "Where to run: cpu, cuda, vulkan, vulkan:N, or a plug-in's device")
      ->capture_default_str();
  sub.add_flag("--tf32", arguments.tf32, "Let a GPU round the operands of f32 products to TF32");
  sub.add_option_function<Strings>(
         "--backends", [&](const Strings& names) { arguments.backends = names; },
         "Use only these, with reference as the fallback: onednn, llvm; on cuda also cudnn, cublaslt, cuda")
      ->delimiter(',')
      ->type_name("A,B")
      ->allow_extra_args(false);
  sub.add_option_function<std::string>(
         "--precision", [&](const std::string& name) { arguments.precision = precision_named(name); },
         "Keep weights and activations in a half type, or multiply them in int8; inputs and outputs keep their dtypes")
      ->check(CLI::IsMember({"f32", "bf16", "f16", "int8"}));
  sub.add_option_function<std::string>(
         "--weights", [&](const std::string& name) { arguments.weight_bits = name == "int4" ? 4 : 8; },
         "Quantise the weights of matmuls and embeddings; a file of weights is named by --params")
      ->check(CLI::IsMember({"int8", "int4"}));
  sub.add_option("--keep-float", arguments.keep_float,
                 "Do not quantise this layer, as compare names it; may be repeated")
      ->type_name("LAYER")
      ->allow_extra_args(false);
  sub.add_option("--threads", arguments.threads, "Default: OMP_NUM_THREADS, or what the CPU quota and affinity allow")
      ->check(CLI::Range(1, kMaxThreads));
  sub.add_option("--fetch", arguments.fetch, "Use this variable as an output; may be repeated")
      ->type_name("NAME")
      ->allow_extra_args(false);
  sub.add_option_function<Strings>(
         "--shape",
         [&](const Strings& shapes) {
           for (const std::string& shape : shapes) add_shape(shape, arguments.shapes);
         },
         "Fix the sizes of an input, with -1 for one that stays open; may be repeated")
      ->type_name("NAME=1x3x48x320")
      ->allow_extra_args(false);
  sub.add_flag_callback(
      "--grad", [&] { arguments.wrt = arguments.wrt.value_or(Strings{}); },
      "Take OUTPUT@GRAD for each float output, and give INPUT@GRAD for each float input");
  sub.add_option_function<Strings>(
         "--wrt", [&](const Strings& names) { arguments.wrt = names; },
         "As --grad, but give the gradient for this input, weight or other variable; may be repeated")
      ->type_name("NAME")
      ->allow_extra_args(false);
  sub.add_option("--disable-pass", arguments.disabled_passes, "Leave out this optimisation; may be repeated")
      ->type_name("NAME")
      ->allow_extra_args(false);
  sub.add_flag_callback(
      "--no-optimize", [&] { arguments.optimize = false; }, "Run only the passes that a program cannot run without");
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

CLI::Option* add_stage(CLI::App& sub, Arguments& arguments) {
  const auto set_stage = [&](const std::string& name) {
    arguments.stage = Stage(std::ranges::find(kStageNames, name) - kStageNames.begin());
  };
  return sub
      .add_option_function<std::string>("--stage", set_stage,
                                        "Stop after this stage; by default, the program as it was read")
      ->check(CLI::IsMember(Strings(kStageNames.begin(), kStageNames.end())));
}

std::string pass_list() {
  Engine engine({.backends = Strings{}});
  std::string text = "Passes:\n";
  for (const auto& [name, pass] : engine.context().passes()) text += fmt::format("  {:<28}{}\n", name, pass.summary);
  return text;
}

void add_commands(CLI::App& app, Arguments& arguments) {
  CLI::App& run_command =
      add_command(app, "run", "Run a model, and print a summary of each output or save them", arguments, run);
  add_inputs(run_command, arguments);
  add_session(run_command, arguments);
  add_outputs(run_command, arguments);
  CLI::Option* saved_state = run_command
                                 .add_option("--save-state", arguments.saved_state,
                                             "After the last call, save each state variable; --params reads that back")
                                 ->type_name("FILE.npz");
  run_command.add_option("--save-every", arguments.save_every, "Save the state after every so many calls too")
      ->type_name("N")
      ->check(CLI::Range(1, INT_MAX).description(""))
      ->needs(saved_state);
  run_command.add_option("--timeout", arguments.timeout, "End a call that takes longer than this, with an error")
      ->type_name("SECONDS")
      ->check(CLI::NonNegativeNumber.description(""));
  run_command.add_option("--epochs", arguments.epochs, "Go through the inputs so many times")
      ->type_name("N")
      ->check(CLI::Range(1, INT_MAX).description(""));
  run_command.add_flag(
      "--data-parallel", arguments.data_parallel,
      "Average the gradients over the ranks that mpirun starts; in INPUT and -o, {rank} is each one's own");
  run_command.footer(
      "Examples:\n  pirogue run inference.pdmodel x=image.npy -o result.npz\n"
      "  pirogue run PP-OCRv5_mobile_det/ x=page.png -o text.png\n"
      "  pirogue run net.onnx x=photos/ --resize 224x224 --channels rgb --mean 0.5 --std 0.5 --labels labels.txt\n"
      "  pirogue run silero_vad.onnx chunks/*.npz --carry stateN=state -o scores/\n"
      "  pirogue run train.pdmodel batches/*.npz --startup startup.pdmodel --fetch loss --save-state trained.npz");

  CLI::App& translate_command = add_command(
      app, "translate", "Write a model in another format, with its weights beside it", arguments, translate);
  translate_command
      .add_option("-o,--output", arguments.output,
                  "X.pdmodel (Paddle 2) or X.json (Paddle 3), with X.pdiparams; X.pir, with X.safetensors; or X.onnx")
      ->required()
      ->type_name("FILE");
  translate_command.add_option("--opset", arguments.opset, "For ONNX, from 13 to 23; by default, 17")->type_name("N");
  add_stage(translate_command, arguments);

  CLI::App& opt_command =
      add_command(app, "opt", "Print a model's IR after a stage, or after some passes", arguments, opt);
  CLI::Option* stage = add_stage(opt_command, arguments);
  opt_command.add_option("--passes", arguments.passes, "Run these passes, in order")
      ->delimiter(',')
      ->type_name("A,B")
      ->allow_extra_args(false)
      ->excludes(stage);
  CLI::Option* dot =
      opt_command.add_flag("--dot", arguments.dot, "Print the dependency graph for Graphviz, with regions as clusters");
  opt_command
      .add_option("--emit", arguments.emit,
                  "Print the fused kernels as expr, cpp, llvm or asm; or with a --device, as cuda or glsl")
      ->type_name("LANGUAGE")
      ->excludes(dot);
  opt_command.add_flag("--data-parallel", arguments.data_parallel, "Show the program as each rank would run it");
  opt_command.footer(pass_list);

  CLI::App& inspect_command = add_command(
      app, "inspect", "Show a model's format, inputs, outputs, metadata, ops and weights, and every unsupported op",
      arguments, inspect);
  CLI::Option* json =
      inspect_command.add_flag("--json", arguments.json, "Print one JSON object, with the whole metadata");
  inspect_command
      .add_option("--metadata", arguments.metadata_key, "Print only the value of this key, exactly as it is stored")
      ->type_name("KEY")
      ->excludes(json);

  CLI::App& bench_command = add_command(app, "bench", "Time a model", arguments, bench);
  add_inputs(bench_command, arguments);
  bench_command.add_option("--seconds", arguments.seconds, "How long to repeat a single input")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  bench_command.add_flag("--json", arguments.json, "Print one JSON object");
  CLI::Option* profile = bench_command.add_flag("--profile", arguments.profile,
                                                "List the total time of each kernel, and then of each instruction");
  CLI::Option* trace =
      bench_command.add_option("--trace", arguments.trace, "Write a trace that Perfetto opens")->type_name("FILE");
  add_session(bench_command, arguments, {profile, trace});
  bench_command.footer(
      "With one input, the time of a call is the median of warm calls. With several, it is the mean over one pass\n"
      "of the second to the last, so that each shape is new. With none, inputs are zeros in their declared shapes.");

  CLI::App& compare_command =
      add_command(app, "compare", "Run two models, or one under two settings, and name the first op that differs",
                  arguments, compare);
  add_inputs(compare_command, arguments);
  compare_command.add_option("--rtol", arguments.tolerance.relative, "Relative tolerance")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  compare_command.add_option("--atol", arguments.tolerance.absolute, "Absolute tolerance")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  compare_command.footer(
      "A second model may come before the inputs; then both run under the flags. One model runs under the flags\n"
      "and without them, or with no flags, against the plain run on reference. If the flags quantise it, its layers\n"
      "are ranked by the error that each adds, in the first call that differs.\n\n"
      "Examples:\n  pirogue compare old.pdmodel new.json x=image.npy\n  pirogue compare model.json x=image.npy "
      "--backends reference");

  CLI::App& ops_command = *app.add_subcommand("ops", "List each op with its formats and back ends, as Markdown");
  ops_command.callback([&arguments] { ops(arguments); });
  add_plugins(ops_command, arguments);

  CLI::App& devices_command = *app.add_subcommand("devices", "List the devices of every back end, with their features");
  devices_command.callback([&arguments] { devices(arguments); });
  add_plugins(devices_command, arguments);

  for (CLI::App* command : {&run_command, &translate_command, &opt_command, &bench_command, &compare_command}) {
    add_compile_flags(*command, arguments);
  }
}

int complain(int status, const char* message) {
  std::fprintf(stderr, "pirogue: %s\n", message);
  end_if_interrupted();
  return status;
}

int dispatch(int argc, char** argv) {
  Arguments arguments;
  arguments.files_stay = true;
  CLI::App app("Pirogue runs, trains and converts PaddlePaddle and ONNX models.", "pirogue");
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
}

}  // namespace

}  // namespace pirogue::cli

int main(int argc, char** argv) {
  namespace cli = pirogue::cli;
  try {
    return cli::dispatch(argc, argv);
  } catch (const cli::UsageError& error) {
    return cli::complain(cli::kBadUsage, error.what());
  } catch (const std::bad_alloc&) {
    return cli::complain(cli::kBadInput, "out of memory");
  } catch (const std::exception& error) {
    return cli::complain(cli::kBadInput, error.what());
  }
}
