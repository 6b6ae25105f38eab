#include "tests/support/text_program.h"

#include <algorithm>

#include "dialects/kernel/kernel.h"
#include "pir/parser.h"
#include "pir/pass_manager.h"
#include "pir/printer.h"
#include "pir/walk.h"
#include "support/text.h"

namespace pirogue::test {

std::string program_text(std::string_view inputs, std::string_view body) {
  Strings names(std::ranges::count(body.substr(body.rfind("cf.return")), '%'));
  for (size_t i = 0; i < names.size(); ++i) names[i] = fmt::format("out{}", i);
  return fmt::format("pir 1\nprogram({}) -> ({}) {{\n{}\n}}\n", inputs, join(names, quote), body);
}

std::string constant_line(std::string_view name, const Tensor& value) {
  return fmt::format("%{} = tensor.constant {{value = dense<{}, {}>}}\n", name, Type::of(value),
                     is_float(value.dtype()) ? bracketed(value.floats()) : bracketed(value.ints()));
}

Program parse_text(std::string_view text, const Strings& backends) {
  return parse(engine_with(backends).context(), text);
}

Program after_passes(std::string_view text, const Strings& passes, const Strings& backends) {
  Program program = parse_text(text, backends);
  PassManager(program.context(), passes).verify_each().run(program);
  return program;
}

Program at_stage(std::string_view text, Stage stage, const Strings& backends) {
  return after_passes(text, passes_to(engine_with(backends).context(), stage), backends);
}

std::string text_of(const Program& program) { return print(program).text; }
std::string structure_of(const Program& program) { return print_structure(program.body()); }
std::string structure_of(std::string_view text) { return structure_of(parse_text(text)); }

Strings op_names(const Program& program) {
  Strings names;
  walk(program.body(), [&](const Operation& op) {
    if (!op.has(Trait::Constant | Trait::Terminator)) names.push_back(op.name());
  });
  return names;
}

Strings kernel_choices(const Program& program) {
  Strings choices;
  walk(program.body(), [&](const Operation& op) {
    if (op.is("kernel.call")) choices.push_back(kernel::describe_choice(op));
  });
  return choices;
}

Value* value_named(const Program& program, std::string_view name) {
  Values values = program.inputs();
  walk(program.body(),
       [&](const Operation& op) { values.insert(values.end(), op.results().begin(), op.results().end()); });
  const auto found = std::ranges::find(values, name, &Value::name);
  if (found == values.end()) fail("there is no %{} in\n{}", name, text_of(program));
  return *found;
}

}  // namespace pirogue::test
