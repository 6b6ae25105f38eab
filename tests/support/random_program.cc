#include "tests/support/random_program.h"

#include <array>
#include <random>

#include "support/text.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

constexpr int kMaxDepth = 3;

/// Every step reads and adds values of the type f32[N, 4], or lists of them that are never empty, so any step can stand
/// anywhere.
/// To cover another op, write a step and list it in `add_steps`.
class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed) {}

  std::string generate(int steps) && {
    zero_ = constant(i64({}, {0}));
    lists_ = {emit("cf.list_write", {emit("cf.list_new", {}), zero_, "%x"})};
    add_steps(steps);
    const Strings joined = fresh_names(2);
    text_ += fmt::format("{} = cf.list_concat {}\n", join(joined), lists_.back());
    text_ += "cf.return " + join(Strings{matrices_.back(), any(), any(), any(), joined[0]});
    return program_text("%x: f32[N, 4], %y: f32[N, 4], %p: bool[], %q: bool[], %trips: i64[]", text_);
  }

 private:
  void add_steps(int count) {
    static constexpr std::array kSteps = {&Generator::unary,  &Generator::binary,       &Generator::matmul,
                                          &Generator::view,   &Generator::split_concat, &Generator::update_slice,
                                          &Generator::branch, &Generator::loop,         &Generator::branch,
                                          &Generator::loop,   &Generator::normalize,    &Generator::rank,
                                          &Generator::append, &Generator::read_list,    &Generator::pop};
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

  void normalize() {
    const std::string x = any();
    matrices_.push_back(
        below(2) ? emit("tensor.softmax", {x})
                 : halved(emit("tensor.sub", {x, emit("tensor.reduce", {x}, R"({kind = "mean", axes = [0]})")})));
  }

  void rank() {
    const Strings sorted = fresh_names(2), operands = {any(), constant(i64({}, {4}))};
    text_ += fmt::format("{} = tensor.top_k {}\n", join(sorted), join(operands));
    matrices_.push_back(sorted[0]);
  }

  void append() {
    const std::string list = one_of(lists_);
    lists_.push_back(emit("cf.list_write", {list, below(3) ? emit("cf.list_length", {list}) : zero_, any()}));
  }

  void read_list() {
    matrices_.push_back(emit("cf.list_read", {one_of(lists_), constant(i64({}, {below(2) ? 0 : -1}))}));
  }

  /// Keeps the last two items.
  void pop() {
    lists_.push_back(emit("cf.list_slice", {one_of(lists_), constant(i64({}, {-2})), constant(i64({}, {1000}))}));
  }

  /// Values that enter or leave a region together.
  struct Bundle {
    Strings matrices, lists;

    Strings all() const {
      Strings names = matrices;
      names.insert(names.end(), lists.begin(), lists.end());
      return names;
    }
  };

  Bundle fresh_bundle(size_t matrices, size_t lists) { return {fresh_names(matrices), fresh_names(lists)}; }

  Bundle some_like(const Bundle& other) {
    return {some(other.matrices.size()), Strings(other.lists.size(), below(3) ? lists_.back() : one_of(lists_))};
  }

  void add(const Bundle& values) {
    matrices_.insert(matrices_.end(), values.matrices.begin(), values.matrices.end());
    lists_.insert(lists_.end(), values.lists.begin(), values.lists.end());
  }

  void branch() {
    if (depth_ == kMaxDepth) return unary();
    const Bundle results = fresh_bundle(1 + below(3), below(5) / 3);
    const std::string condition =
        below(8) ? one_of(conditions_) : constant(bools({}, {static_cast<int64_t>(below(2))}));
    text_ += fmt::format("{} = cf.if {} then {{\n", join(results.all()), condition);
    fill_region({}, {}, results);
    text_ += "else {\n";
    fill_region({}, {}, results);
    add(results);
  }

  void loop() {
    if (depth_ == kMaxDepth) return binary();
    const std::string step = constant(i64({}, {below(4) ? 1 : 2}));
    const std::string limit =
        below(2) ? "%trips" : constant(i64({}, {static_cast<int64_t>(below(depth_ == 0 ? 7 : 4))}));
    const std::string enter = emit("tensor.less", {zero_, limit}), counter = fresh_name();
    const Bundle carries = fresh_bundle(1 + below(3), below(5) / 3),
                 results = fresh_bundle(carries.matrices.size(), carries.lists.size());
    std::string arguments = counter + ": i64[]";
    for (const std::string& name : carries.matrices) arguments += fmt::format(", {}: f32[N, 4]", name);
    for (const std::string& name : carries.lists) arguments += fmt::format(", {}: !cf.list<f32[N, 4]>", name);
    const std::string initial = join(some_like(carries).all());
    text_ += fmt::format("{}, {} = cf.while {}, {}, {} do({}) {{\n", fresh_name(), join(results.all()), enter, zero_,
                         initial, arguments);
    const std::string next = emit("tensor.add", {counter, step}), again = emit("tensor.less", {next, limit});
    conditions_.push_back(again);
    fill_region(carries, {again, next}, carries);
    conditions_.pop_back();
    add(results);
  }

  /// Closes the open region, which yields `yields` and then values like `results`, its own or outer ones.
  void fill_region(const Bundle& arguments, Strings yields, const Bundle& results) {
    const Bundle outer = {matrices_, lists_};
    add(arguments);
    ++depth_;
    add_steps(static_cast<int>(below(4)));
    --depth_;
    for (const std::string& name : some_like(results).all()) yields.push_back(name);
    text_ += fmt::format("cf.yield {}\n}}\n", join(yields));
    matrices_ = outer.matrices;
    lists_ = outer.lists;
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
  std::string text_, zero_;
  Strings lists_, matrices_ = {"%x", "%y"}, conditions_ = {"%p", "%q"};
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
