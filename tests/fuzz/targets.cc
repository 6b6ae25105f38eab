#include "tests/fuzz/targets.h"

#include <algorithm>

#include "executor/executable.h"
#include "pir/parser.h"
#include "pir/verifier.h"
#include "support/memory.h"
#include "tests/support/legacy_model.h"
#include "tests/support/random_program.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"
#include "tools/api/model.h"
#include "tools/compiled_file/compiled_file.h"
#include "translator/arrays/npy.h"
#include "translator/arrays/pickle.h"
#include "translator/load.h"
#include "translator/save.h"

namespace pirogue::test {
namespace {

using namespace std::string_literals;

/// Small, so that no input can ask for much work.
constexpr size_t kMemoryLimit = 1 << 20;
constexpr int64_t kMaxTrips = 20;

Tensor ones_for(const Program& program, const Value& input) {
  Shape shape;
  for (const Dim& dim : input.type().has_rank() ? input.type().dims() : Dims{}) {
    shape.push_back(dim.is_constant() ? dim.value() : -1);
  }
  shape = program.declared_shape(input.index()).value_or(shape);
  std::ranges::replace(shape, -1, 3);
  const Tensor empty(input.dtype(), shape);
  return Tensor::of_ints(input.dtype(), shape, Ints(empty.size(), 1));
}

void load_and_run(std::string_view program_bytes, std::string_view weights) {
  const BudgetScope counted(std::make_shared<MemoryBudget>(kMemoryLimit));
  SourceModel source = open_model_bytes(context(), program_bytes, {.weight_bytes = weights});
  Program program = take_program(source, kInMemory);
  verify(program);
  const Executable model(std::move(program), engine_with(kReference).registry(), {.threads = 1});
  NamedTensors inputs;
  for (const Value* input : model.program().inputs()) inputs[input->name()] = ones_for(model.program(), *input);
  model.run(inputs, {}, {.max_trips = kMaxTrips});
}

void consume_model(std::string_view bytes) {
  const size_t mark = bytes.find(kWeightsMark);
  load_and_run(bytes.substr(0, mark), mark == std::string_view::npos ? "" : bytes.substr(mark + kWeightsMark.size()));
}

template <Mutation mutate>
std::string in_program(std::string bytes, std::mt19937_64& random) {
  const size_t mark = std::min(bytes.find(kWeightsMark), bytes.size());
  return bytes.replace(0, mark, mutate(bytes.substr(0, mark), random));
}

LegacyModel network() {
  LegacyModel model;
  model.feed("x", DType::F32, {-1, 2, 5, 5}).weight("filter", counting({3, 2, 3, 3})).weight("w", counting({3}));
  model.op("conv2d", {{"Input", {"x"}}, {"Filter", {"filter"}}}, {{"Output", {"a"}}}, {{"strides", Ints{1, 1}}});
  model.apply("elementwise_add", {"a", "w"}, "b", {{"axis", 1}}).apply("softmax", {"b"}, "y", {{"axis", 1}});
  model.fetch("y");
  return model;
}

struct Saved {
  std::string program, weights;
};

Saved saved_as(const Program& program, const std::string& suffix) {
  const TempFolder folder;
  save(program, folder / ("m" + suffix));
  Saved saved = {folder.read("m" + suffix)};
  for (const std::string& file : folder.files()) saved.weights += file == "m" + suffix ? "" : folder.read(file);
  return saved;
}

Saved network_as(const std::string& suffix) {
  const TempFolder folder;
  return saved_as(load(context(), network().save(folder), {.shapes = {{"x", {1, 2, 5, 5}}}}), suffix);
}

Strings models_as(const std::string& suffix) {
  std::vector<Saved> models = {network_as(suffix)};
  for (uint64_t seed = 0; seed < 4; ++seed) models.push_back(saved_as(parse_text(random_program(seed, 6)), suffix));
  Strings seeds;
  for (const auto& [program, weights] : models) seeds.push_back(program + std::string(kWeightsMark) + weights);
  return seeds;
}

void consume_weights(std::string_view bytes) {
  static const std::string paddles = network_as(".pdmodel").program, own = network_as(".pir").program;
  load_and_run(bytes.find("{\"") == sizeof(uint64_t) ? own : paddles, bytes);
}

/// Without their checksums.
Strings compiled_files() {
  const TempFolder folder;
  save(parse_text(random_program(0, 4)), folder / "random.pir");
  Strings seeds;
  for (const Path& source : {network().save(folder), folder / "random.pir"}) {
    compile(source, folder / "m.pirx", {.backends = seeds.empty() ? Strings{"llvm"} : kReference});
    const std::string bytes = folder.read("m.pirx");
    seeds.push_back(bytes.substr(0, bytes.size() - kDigestBytes));
  }
  return seeds;
}

/// The checksum is made right, or no mutant would get past it. So the kernels are not linked or run: they would believe
/// the plan, as a file that holds machine code must be believed.
void consume_compiled(std::string_view bytes) {
  const std::string file = std::string(bytes) + digest_of(bytes);
  const auto [description, build] = compiled_file::read(FileBytes::borrowing(file));
  const MachineCode code(build.target, build.code);
  parse(context(), build.program);
}

Strings pickles() {
  const std::string array =
      "cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85"
      "C\1b\x87R(K\1K\2\x85"
      "cnumpy\ndtype\nX\2\0\0\0f4\x89\x88\x87R(K\3X\1\0\0\0<NNNK\0tb\x89"
      "C\x08"
      "12345678tbq\1"s;
  const std::string start = "\x80\3}q\0(X\1\0\0\0w"s + array;
  return {start + "u.",
          start + "X\1\0\0\0vX\1\0\0\0nh\1\x86X\x1b\0\0\0StructuredToParameterName@@}X\1\0\0\0wX\1\0\0\0psu."s};
}

}  // namespace

std::span<const FuzzTarget> fuzz_targets() {
  static const FuzzTarget targets[] = {
      {"legacy", [] { return models_as(".pdmodel"); }, consume_model, in_program<with_field_changed>},
      {"json", [] { return models_as(".json"); }, consume_model, in_program<with_word_changed>},
      {"onnx", [] { return models_as(".onnx"); }, consume_model, in_program<with_field_changed>},
      {"pir", [] { return models_as(".pir"); }, consume_model, in_program<with_word_changed>},
      {"weights", [] { return Strings{network_as(".pdmodel").weights, network_as(".pir").weights}; }, consume_weights},
      {"pirx", compiled_files, consume_compiled},
      {"pickle", pickles, [](std::string_view bytes) { arrays::parse_pickled_arrays(bytes); }},
      {"npy", [] { return Strings{arrays::format_npy(counting({2, 3})), arrays::format_npy(bools({}, {1}))}; },
       [](std::string_view bytes) { arrays::parse_npy(bytes).floats(); }}};
  return targets;
}

}  // namespace pirogue::test
