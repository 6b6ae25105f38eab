#include <algorithm>

#include "executor/executable.h"
#include "pir/clone.h"
#include "tools/cli/calls.h"
#include "tools/cli/commands.h"
#include "tools/compare/counterparts.h"
#include "tools/compare/layer_errors.h"
#include "tools/shape_errors.h"
#include "tools/specialisation.h"
#include "translator/load.h"

namespace pirogue::cli {
namespace {

/// One of the two models, under its settings. It is no `Model`, since any of its values may be made an output.
class Candidate {
 public:
  explicit Candidate(const Arguments& arguments)
      : arguments_(arguments),
        engine_(engine_options(arguments)),
        model_(open_model(engine_.context(), arguments.model, load_options(arguments))),
        usual_(take_program(model_, arguments.model)),
        rules_(source()),
        program_(clone(usual_)) {
    inherit(arguments_, model_.precision);
  }

  std::vector<Port> inputs() const {
    std::vector<Port> ports;
    for (const Value* input : source().inputs()) {
      std::optional<Shape> shape = source().declared_shape(input->index());
      if (!shape && input->type().has_rank()) {
        shape.emplace();
        for (const Dim& dim : input->type().dims()) shape->push_back(dim.is_constant() ? dim.value() : -1);
      }
      ports.push_back({input->name(), input->dtype(), shape});
    }
    return ports;
  }
  /// Makes `program` the one for a call.
  void fit(const NamedTensors& inputs) {
    const Specialisation needed = rules_.specialisation_for(inputs);
    rules_.about(needed,
                 [&] { program_ = needed == Specialisation() ? clone(usual_) : specialised(source(), needed); });
  }
  const Program& program() const { return program_; }
  /// Without its version.
  std::string format() const { return model_.summary.format.substr(0, model_.summary.format.find(',')); }

  /// Compiles the program with `outputs` in place of its own, and runs it.
  std::vector<Tensor> run(const NamedTensors& inputs, const Values& outputs) {
    const Values own = program_.outputs();
    program_.body().terminator().set_operands(outputs);
    Program cut = clone(program_);
    program_.body().terminator().set_operands(own);
    cut.set_output_names(Strings(outputs.size(), "value"));
    return with_location(arguments_.model, [&] {
      const Executable executable(std::move(cut), engine_.registry(), compile_options(arguments_));
      try {
        return executable.run(inputs, {}, arguments_.limits);
      } catch (const runtime::ShapeError& error) {
        throw Error(explain(error, executable.program(), clone(program_), inputs));
      }
    });
  }

  void print_layer_errors(const NamedTensors& inputs) {
    fmt::print("the relative error that each layer adds to the outputs, when it alone is quantised:\n");
    std::fflush(stdout);
    const auto rank = [&] {
      return rank_layers(clone(program_), engine_.registry(), compile_options(arguments_), inputs, arguments_.limits);
    };
    for (const auto& [layer, error] : with_location(arguments_.model, rank)) fmt::print("  {:.2e}  {}\n", error, layer);
  }

 private:
  const Program& source() const { return model_.with_defaults ? *model_.with_defaults : usual_; }

  Arguments arguments_;
  Engine engine_;
  SourceModel model_;
  Program usual_;
  InputRules rules_;
  Program program_;
};

using Pairs = std::span<const Counterparts>;
using Differences = std::vector<std::optional<std::string>>;

struct Comparison {
  Candidate &first, &second;
  const NamedTensors& inputs;

  Differences of(Pairs pairs, const Tolerance& tolerance) const {
    Values left, right;
    for (const auto& [a, b] : pairs) {
      left.push_back(a);
      right.push_back(b);
    }
    const std::vector<Tensor> found = first.run(inputs, left), expected = second.run(inputs, right);
    Differences differences;
    for (size_t i = 0; i < pairs.size(); ++i) differences.push_back(difference(found[i], expected[i], tolerance));
    return differences;
  }

  /// `pairs` ends in one that differs.
  std::pair<size_t, std::string> first_difference(Pairs pairs, const Tolerance& tolerance) const {
    // Rounding gives small elements large relative errors, so first look for errors relative to the largest element.
    for (const bool of_largest : {true, false}) {
      const Differences all = of(pairs, {tolerance.relative, tolerance.absolute, of_largest});
      const auto found = std::ranges::find_if(all, [](const auto& each) { return each.has_value(); });
      if (found != all.end()) return {found - all.begin(), **found};
    }
    // Fetching every value kept ops from being fused, and the fault is in a fusion. So fetch one at a time.
    const auto agrees = [&](const Counterparts& pair) { return !of({&pair, 1}, tolerance)[0]; };
    const size_t index = std::ranges::partition_point(pairs.first(pairs.size() - 1), agrees) - pairs.begin();
    return {index, of(pairs.subspan(index, 1), tolerance)[0].value_or("it differs only beside the other outputs")};
  }
};

std::vector<Counterparts> paired_outputs(const Program& first, const Program& second) {
  const auto plain = [](const Program& program) {
    Values outputs;
    for (size_t i = 0; i < program.outputs().size(); ++i) {
      if (!program.output_names()[i].ends_with(kOffsetsSuffix)) outputs.push_back(program.outputs()[i]);
    }
    return outputs;
  };
  const Values left = plain(first), right = plain(second);
  if (left.size() != right.size()) fail("the models have {} and {} outputs", left.size(), right.size());
  std::vector<Counterparts> pairs;
  for (size_t i = 0; i < left.size(); ++i) pairs.push_back({left[i], right[i]});
  return pairs;
}

/// Prints how each output differs, and gives the first that does.
std::optional<Counterparts> compare_outputs(const Comparison& comparison, const Tolerance& tolerance) {
  const Program& first = comparison.first.program();
  const std::vector<Counterparts> outputs = paired_outputs(first, comparison.second.program());
  const Differences differences = comparison.of(outputs, tolerance);
  std::optional<Counterparts> differing;
  for (size_t i = 0; i < outputs.size(); ++i) {
    fmt::print("output {}: {}\n", first.output_names()[i], differences[i].value_or("agrees"));
    if (differences[i] && !differing) differing = outputs[i];
  }
  return differing;
}

void print_first_difference(const Comparison& comparison, const Counterparts& output, const Tolerance& tolerance) {
  std::vector<Counterparts> pairs = counterparts(comparison.first.program(), comparison.second.program(),
                                                 comparison.first.format() == comparison.second.format());
  pairs.push_back(output);
  const auto [index, how] = comparison.first_difference(pairs, tolerance);
  const Value* value = pairs[index].first;
  fmt::print("first op that differs: {}: {}\n", value->producer() ? value->producer()->describe() : value->name(), how);
}

/// What one model is held to: its run without the flags, or if there are none, its plain run.
Arguments baseline_for(const Arguments& arguments) {
  Arguments baseline = arguments;
  baseline.backends.reset();
  baseline.optimize = true;
  baseline.disabled_passes.clear();
  baseline.threads = 0;
  baseline.device = Options().device;
  baseline.precision = Options().precision;
  baseline.weight_bits = 0;
  baseline.keep_float.clear();
  baseline.tf32 = false;
  const bool has_flags = arguments.backends || !arguments.optimize || !arguments.disabled_passes.empty() ||
                         arguments.threads != 0 || arguments.device != baseline.device ||
                         precision_of(arguments) != Precision();
  if (has_flags) return baseline;
  baseline.backends = Strings{};
  baseline.optimize = false;
  return baseline;
}

/// A model's path may hold '=' too, and may lack its suffix.
bool names_model(const Path& argument) {
  if (argument.extension() == ".npz" || argument.extension() == ".npy") return false;
  std::error_code ignored;
  const bool is_folder_named = argument.filename().string().find('=') == std::string::npos &&
                               std::filesystem::exists(argument.parent_path(), ignored);
  return argument.string().find('=') == std::string::npos || std::filesystem::exists(argument, ignored) ||
         is_folder_named;
}

}  // namespace

void compare(const Arguments& arguments) {
  Arguments own = arguments, other = baseline_for(arguments);
  if (!own.inputs.empty() && names_model(own.inputs[0])) {
    other = arguments;
    other.model = own.inputs[0];
    other.weights.reset();
    own.inputs.erase(own.inputs.begin());
  }
  Candidate first(arguments), second(other);
  const Calls calls(own, first.inputs());
  // The first op to differ would only be the first that is quantised.
  const bool ranks_layers = precision_of(arguments).quantizes() && !precision_of(other).quantizes();
  bool agree = true;
  for (size_t call = 0; call < calls.size(); ++call) {
    if (calls.size() > 1) fmt::print("call {}\n", call);
    const NamedTensors given = calls.read(call);
    calls.about(call, [&] {
      for (Candidate* candidate : {&first, &second}) candidate->fit(given);
      const Comparison comparison = {first, second, given};
      const std::optional<Counterparts> differing = compare_outputs(comparison, arguments.tolerance);
      if (!differing) return;
      if (!ranks_layers) print_first_difference(comparison, *differing, arguments.tolerance);
      if (ranks_layers && agree) first.print_layer_errors(given);
      agree = false;
    });
  }
  std::fflush(stdout);
  if (!agree) fail("the outputs differ");
}

}  // namespace pirogue::cli
