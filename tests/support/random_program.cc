#include "tests/support/random_program.h"

#include <array>
#include <random>

#include "pir/text.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

constexpr int kMaxDepth = 3;

/// Every step reads and adds values of the type f32[N, 4], so any of them can stand anywhere.
/// To cover another op, write a step and list it in `add_steps`.
class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed) {}

  std::string generate(int steps) && {
    add_steps(steps);
    text_ += "cf.return " + join(Strings{matrices_.back(), any(), any(), any()});
    return program_text("%x: f32[N, 4], %y: f32[N, 4], %p: bool[], %q: bool[], %trips: i64[]", text_);
  }

 private:
  void add_steps(int count) {
    static constexpr std::array kSteps = {&Generator::unary,  &Generator::binary,       &Generator::matmul,
                                          &Generator::view,   &Generator::split_concat, &Generator::update_slice,
                                          &Generator::branch, &Generator::loop};
    for (int i = 0; i < count; ++i) (this->*kSteps[below(kSteps.size())])();
  }

  void unary() {
    matrices_.push_back(emit(one_of({"tensor.tanh", "tensor.relu", "tensor.neg", "tensor.sin"}), {any()}));
  }

  void binary() {
    const std::string op = one_of({"tensor.add", "tensor.sub", "tensor.mul", "tensor.max"});
    matrices_.push_back(halved(emit(op, {any(), any()})));
  }

  void matmul() {
    const std::string product = emit("tensor.matmul", {any(), constant(random_tensor({4, 4}, random_()))});
    matrices_.push_back(emit("tensor.tanh", {below(2) ? product : emit("tensor.add", {product, any()})}));
  }

  void view() {
    const std::string folded = emit("tensor.reshape", {any(), constant(i64({3}, {-1, 2, 2}))});
    matrices_.push_back(emit("tensor.flatten", {folded}, "{first = 1}"));
  }

  void split_concat() {
    const Strings first = halves(), second = halves();
    matrices_.push_back(emit("tensor.concat", {first[1], second[0]}, "{axis = 1}"));
    matrices_.push_back(emit("tensor.concat", {first[0], first[0]}, "{axis = 1}"));
  }

  void update_slice() {
    const auto start = static_cast<int64_t>(below(3));
    const Strings operands = {any(), halves()[1], constant(i64({1}, {start})), constant(i64({1}, {start + 2}))};
    matrices_.push_back(emit("tensor.update_slice", operands, "{axes = [1], steps = [1]}"));
  }

  void branch() {
    if (depth_ == kMaxDepth) return unary();
    const Strings results = fresh_names(1 + below(3));
    text_ += fmt::format("{} = cf.if {} then {{\n", join(results), one_of(conditions_));
    fill_region({}, {}, results.size());
    text_ += "else {\n";
    fill_region({}, {}, results.size());
    matrices_.insert(matrices_.end(), results.begin(), results.end());
  }

  void loop() {
    if (depth_ == kMaxDepth) return binary();
    const std::string zero = constant(i64({}, {0})), one = constant(i64({}, {1}));
    const std::string limit = below(2) ? "%trips" : constant(i64({}, {static_cast<int64_t>(below(4))}));
    const std::string enter = emit("tensor.less", {zero, limit}), counter = fresh_name();
    const Strings carries = fresh_names(1 + below(3)), results = fresh_names(carries.size());
    const std::string initial = join(some(carries.size()));
    text_ +=
        fmt::format("{}, {} = cf.while {}, {}, {} do({}: i64[], {}) {{\n", fresh_name(), join(results), enter, zero,
                    initial, counter, join(carries, [](const std::string& name) { return name + ": f32[N, 4]"; }));
    const std::string next = emit("tensor.add", {counter, one}), again = emit("tensor.less", {next, limit});
    conditions_.push_back(again);
    fill_region(carries, {again, next}, carries.size());
    conditions_.pop_back();
    matrices_.insert(matrices_.end(), results.begin(), results.end());
  }

  /// Closes the open region, which yields `yields` and then `count` matrices, its own or outer ones.
  void fill_region(const Strings& arguments, Strings yields, size_t count) {
    const size_t outer = matrices_.size();
    matrices_.insert(matrices_.end(), arguments.begin(), arguments.end());
    ++depth_;
    add_steps(static_cast<int>(below(4)));
    --depth_;
    for (const std::string& name : some(count)) yields.push_back(name);
    text_ += fmt::format("cf.yield {}\n}}\n", join(yields));
    matrices_.resize(outer);
  }

  Strings halves() {
    Strings names = fresh_names(2);
    text_ += fmt::format("{} = tensor.split {} {{axis = 1, count = 2}}\n", join(names), any());
    return names;
  }

  std::string halved(const std::string& x) { return emit("tensor.mul", {x, constant(f32({}, {0.5}))}); }

  std::string emit(const std::string& op, const Strings& operands, const std::string& attributes = "") {
    std::string name = fresh_name();
    text_ += fmt::format("{} = {} {} {}\n", name, op, join(operands), attributes);
    return name;
  }

  std::string constant(const Tensor& value) {
    std::string name = fresh_name();
    text_ += constant_line(name.substr(1), value);
    return name;
  }

  /// Favours recent values, so that chains form and little is dead.
  std::string any() { return matrices_.rbegin()[static_cast<int>(below(below(2) ? 2 : matrices_.size()))]; }

  Strings some(size_t count) {
    Strings names(count);
    for (std::string& name : names) name = any();
    return names;
  }

  std::string fresh_name() { return fmt::format("%v{}", name_count_++); }

  Strings fresh_names(size_t count) {
    Strings names(count);
    for (std::string& name : names) name = fresh_name();
    return names;
  }

  std::string one_of(const Strings& choices) { return choices[below(choices.size())]; }
  size_t below(size_t bound) { return random_() % bound; }

  std::mt19937_64 random_;
  std::string text_;
  Strings matrices_ = {"%x", "%y"}, conditions_ = {"%p", "%q"};
  int depth_ = 0, name_count_ = 0;
};

}  // namespace

std::string random_program(uint64_t seed, int steps) { return Generator(seed).generate(steps); }

NamedTensors random_program_inputs(uint64_t seed, int64_t rows) {
  std::mt19937_64 random(seed);
  return {{"x", random_tensor({rows, 4}, random())},
          {"y", random_tensor({rows, 4}, random())},
          {"p", random_tensor({}, random(), DType::Bool)},
          {"q", random_tensor({}, random(), DType::Bool)},
          {"trips", i64({}, {static_cast<int64_t>(random() % 4)})}};
}

}  // namespace pirogue::test
