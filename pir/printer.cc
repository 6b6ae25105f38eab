#include "pir/printer.h"

#include <unordered_map>

#include "support/text.h"

namespace pirogue {
namespace {

class Printer {
 public:
  explicit Printer(bool with_names) : with_names_(with_names) {}

  PrintedProgram print_program(const Program& program, std::string_view weights_id) && {
    out_.text = fmt::format("pir {}\n", kFormatVersion);
    if (!weights_id.empty()) out_.text += fmt::format("weights {}\n", quote(weights_id));
    const std::string inputs = join(program.inputs(), [&](const Value* input) {
      const auto& declared = program.declared_shape(input->index());
      return argument(input) + (declared ? " declared " + bracketed(*declared) : "");
    });
    out_.text += fmt::format("program({}) -> ({}) ", inputs, join(program.output_names(), quote));
    print_ops(program.body());
    out_.text += '\n';
    return std::move(out_);
  }

  std::string print_block(const Block& block) && {
    print_region(block);
    return std::move(out_.text);
  }

 private:
  const std::string& name(const Value* value) {
    std::string& text = names_[value];
    if (!text.empty()) return text;
    if (!with_names_ || value->name().empty()) return text = fmt::format("%{}", unnamed_++);
    text = "%" + (is_identifier(value->name()) ? value->name() : quote(value->name()));
    if (const int earlier = namesakes_[value->name()]++) text += fmt::format("#{}", earlier);
    return text;
  }

  std::string names(const Values& values) {
    return join(values, [&](const Value* value) { return name(value); });
  }

  std::string argument(const Value* value) { return fmt::format("{}: {}", name(value), value->type()); }

  std::string weight(const Operation& op, const Weight& tensor) {
    // Keys are plain, and never safetensors' own `__metadata__`.
    const std::string source = op.results().empty() ? "" : op.result()->name();
    std::string key = is_identifier(source) && source[0] != '_' ? source : "weight";
    if (const int earlier = weight_namesakes_[key]++) key += fmt::format("#{}", earlier);
    out_.weights[key] = tensor;
    return fmt::format("weight<{}, {}>", Type::of(tensor), quote(key));
  }

  void print_attributes(const Operation& op) {
    Strings entries;
    for (const AttrDef& def : op.def().attrs) {
      const Attribute& value = op.attr(def.name);
      if (value.identity() == def.fallback.identity()) continue;
      entries.push_back(
          fmt::format("{} = {}", def.name, value.is_weight() ? weight(op, value.as_weight()) : value.str()));
    }
    if (!entries.empty()) out_.text += fmt::format(" {{{}}}", join(entries));
  }

  void print_op(const Operation& op) {
    std::string& text = out_.text;
    text += indent_;
    if (!op.results().empty()) text += names(op.results()) + " = ";
    text += op.name();
    if (!op.operands().empty()) text += " " + names(op.operands());
    print_attributes(op);
    if (!op.results().empty()) {
      text += " : " + join(op.results(), [](const Value* value) { return value->type().str(); });
    }
    if (with_names_ && !op.origin().empty()) text += " from " + quote(op.origin());
    for (size_t i = 0; i < op.regions().size(); ++i) {
      text += fmt::format(" {}", op.def().regions[i]);
      print_region(op.region(i));
    }
    text += '\n';
  }

  void print_region(const Block& block) {
    if (!block.arguments().empty()) {
      out_.text += fmt::format("({})", join(block.arguments(), [&](const Value* value) { return argument(value); }));
    }
    out_.text += ' ';
    print_ops(block);
  }

  void print_ops(const Block& block) {
    out_.text += "{\n";
    indent_ += "  ";
    for (const Operation& op : block) print_op(op);
    indent_.resize(indent_.size() - 2);
    out_.text += indent_ + "}";
  }

  bool with_names_;
  PrintedProgram out_;
  std::string indent_;
  std::unordered_map<const Value*, std::string> names_;
  std::unordered_map<std::string, int> namesakes_, weight_namesakes_;
  int unnamed_ = 0;
};

}  // namespace

PrintedProgram print(const Program& program, std::string_view weights_id) {
  return Printer(true).print_program(program, weights_id);
}

std::string print_structure(const Block& block) { return Printer(false).print_block(block); }

}  // namespace pirogue
