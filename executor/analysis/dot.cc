#include "executor/analysis/dot.h"

#include "dialects/kernel/kernel.h"
#include "dialects/kernel/ops.h"
#include "executor/analysis/dependency_graph.h"
#include "executor/analysis/timeline.h"
#include "support/text.h"

namespace pirogue {
namespace {

/// A label of several lines. Graphviz gives meaning to a backslash and, in any string, to `&`.
std::string label(const Strings& lines) {
  std::string text;
  for (const std::string& line : lines) {
    if (line.empty()) continue;
    if (!text.empty()) text += "\\n";
    for (const char letter : line) {
      if (letter == '"' || letter == '\\') text += '\\';
      text += letter == '&' ? "&amp;" : static_cast<unsigned char>(letter) < ' ' ? " " : std::string(1, letter);
    }
  }
  return "label=\"" + text + '"';
}

class DotWriter {
 public:
  explicit DotWriter(const BufferAssignment* plan) : plan_(plan) {}

  std::string write(const Program& program) && {
    line("digraph program {{");
    line("  node [shape=box, style=rounded];");
    write_block(program.body());
    line("}}");
    return std::move(text_);
  }

 private:
  template <class... Args>
  void line(fmt::format_string<const Args&...> format, const Args&... arguments) {
    text_ += indent_ + fmt::format(format, arguments...) + '\n';
  }

  size_t id(const void* thing) { return ids_.emplace(thing, ids_.size()).first->second; }

  void write_block(Block& block) {
    indent_ += "  ";
    const DependencyGraph graph(block, plan_);
    for (const Value* argument : block.arguments()) {
      line("n{} [shape=ellipse, {}];", id(argument), label({argument->name(), argument->type().str()}));
    }
    for (size_t node = 0; node < graph.size(); ++node) write_op(graph.op(node));
    for (size_t node = 0; node < graph.size(); ++node) {
      for (const auto& [from, reason, value] : graph.edges_into(node)) {
        static constexpr std::array kStyles = {"solid", "dashed", "dotted", "bold"};
        line("n{} -> n{} [style={}, {}];", id(&graph.op(from)), id(&graph.op(node)),
             kStyles[static_cast<size_t>(reason)], label({value ? value->type().str() : ""}));
      }
    }
    indent_.resize(indent_.size() - 2);
  }

  void write_op(const Operation& op) {
    const std::string title = op.is(kernel::kCallOp) ? kernel::describe_choice(op) : op.name();
    line("n{} [{}];", id(&op), label({title, op.results().empty() ? "" : op.result()->name()}));
    for (const Value* value : direct_reads(op)) {
      if (!value->producer()) line("n{} -> n{};", id(value), id(&op));
    }
    for (size_t i = 0; i < op.regions().size() && !op.has(Trait::Sealed); ++i) {
      line("subgraph cluster{} {{", id(&op.region(i)));
      line("  {};", label({fmt::format("{} {}", op.name(), op.def().regions[i])}));
      write_block(op.region(i));
      line("}}");
      line("n{} -> n{} [color=gray];", id(&op.region(i).terminator()), id(&op));
    }
  }

  const BufferAssignment* plan_;
  std::string text_, indent_;
  std::unordered_map<const void*, size_t> ids_;
};

}  // namespace

std::string to_dot(const Program& program, const BufferAssignment* plan) { return DotWriter(plan).write(program); }

}  // namespace pirogue
