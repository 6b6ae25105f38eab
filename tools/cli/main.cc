#include "support/control_group.h"
#include "support/memory.h"
#include "support/shared_library.h"
#include "tools/api/options.h"
#include "tools/cli/flags.h"

namespace pirogue::cli {
namespace {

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
  add_memory_limit(sub, arguments);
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
  add_threads(sub, arguments);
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
      add_command(app, "run", "Run a model, and print a summary of each output or save them", arguments, run_on_ranks);
  add_run_flags(run_command, arguments);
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

  CLI::App& compile_command =
      add_command(app, "compile", "Compile a model ahead of time, into one file for pirogue-run", arguments, compile);
  compile_command.add_option("-o,--output", arguments.output, "X.pirx")->required()->type_name("FILE");
  compile_command
      .add_option("--target", arguments.targets,
                  "native (this CPU), x86-64-v3, x86-64-v4, aarch64 or aarch64-dotprod; several share the file")
      ->delimiter(',')
      ->type_name("A,B")
      ->allow_extra_args(false)
      ->capture_default_str();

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
  add_bench_flags(bench_command, arguments);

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

  for (CLI::App* command :
       {&run_command, &translate_command, &compile_command, &opt_command, &bench_command, &compare_command}) {
    add_compile_flags(*command, arguments);
  }
}

}  // namespace

Model load_model(const Arguments& arguments) { return Model::load(arguments.model, arguments); }

Path library_folder() { return library_at(reinterpret_cast<const void*>(&library_at)).parent_path(); }

}  // namespace pirogue::cli

int main(int argc, char** argv) {
  return pirogue::cli::run_program("pirogue", "Pirogue runs, trains and converts PaddlePaddle and ONNX models.",
                                   pirogue::cli::add_commands, argc, argv);
}
