#include "pir/program.h"

#include <unordered_map>
#include <unordered_set>

#include "support/text.h"

namespace pirogue {

Value* Program::add_input(std::string name, Type type, std::optional<Shape> declared) {
  Value* input = body_->add_argument(std::move(type));
  input->set_name(std::move(name));
  declared_shapes_.push_back(std::move(declared));
  return input;
}

void Program::set_output_names(const Strings& names) {
  Strings distinct;
  std::unordered_set<std::string> taken;
  for (const std::string& name : names) {
    std::string candidate = name;
    for (size_t suffix = distinct.size(); !taken.insert(candidate).second; ++suffix) {
      candidate = fmt::format("{}_{}", name, suffix);
    }
    distinct.push_back(candidate);
  }
  output_names_ = std::move(distinct);
}

void Program::fetch(const Strings& names) {
  std::unordered_map<std::string, Value*> latest;
  for (Value* input : inputs()) latest[input->name()] = input;
  for (const Operation& op : *body_) {
    for (Value* result : op.results()) latest[result->name()] = result;
  }
  for (size_t i = 0; i < output_names_.size(); ++i) latest[output_names_[i]] = outputs()[i];
  Values fetched;
  for (const std::string& name : names) {
    if (name.empty() || !latest.contains(name)) fail("there is no variable {} to fetch", quote(name));
    fetched.push_back(latest[name]);
  }
  body_->terminator().set_operands(fetched);
  set_output_names(names);
}

}  // namespace pirogue
