#include "executor/runtime/plan.h"

#include <array>

#include "support/text.h"

namespace pirogue::runtime {
namespace {

constexpr std::array kKindNames = {"view",       "copy",       "to_device",   "to_host",   "append",   "compact",
                                   "if",         "while",      "fail",        "journal",   "commit",   "set_state",
                                   "list_new",   "list_copy",  "list_length", "list_read", "list_has", "list_unset",
                                   "list_write", "list_slice", "list_concat", "list_stack"};

std::string slots_of(const std::vector<ValueRef>& values, bool with_buffers = false) {
  return join(values, [&](const ValueRef& value) {
    if (value.is_packed()) return std::string("packed");
    return with_buffers && value.buffer != kNone ? fmt::format("s{}@{}", value.slot, value.buffer)
                                                 : fmt::format("s{}", value.slot);
  });
}

void print_thunks(const std::vector<Thunk>& thunks, const std::string& indent, std::string& text) {
  for (const Thunk& thunk : thunks) {
    const auto& kernel = thunk.kernel;
    const bool is_kernel = thunk.kind == Thunk::Kind::Kernel;
    text +=
        fmt::format("{}#{} {}({})", indent, thunk.id,
                    is_kernel && !kernel->symbol.empty() ? kernel->symbol : kKindNames[static_cast<size_t>(thunk.kind)],
                    slots_of(is_kernel ? kernel->inputs : thunk.operands));
    if (!thunk.results.empty()) text += " -> " + slots_of(thunk.results, true);
    if (!thunk.predecessors.empty()) text += " after " + bracketed(thunk.predecessors);
    if (thunk.may_overlap) text += " overlaps";
    if (is_kernel && !kernel->shape_function) text += " inferred";
    text += '\n';
    for (const Region& region : thunk.regions) {
      print_thunks(region.thunks, indent + "  ", text);
      text += fmt::format("{}  yield {}\n", indent, slots_of(region.yielded));
    }
  }
}

}  // namespace

void for_each_thunk(std::vector<Thunk>& thunks, const std::function<void(Thunk&)>& visit) {
  for (Thunk& thunk : thunks) {
    visit(thunk);
    for (Region& region : thunk.regions) for_each_thunk(region.thunks, visit);
  }
}

std::string print(const Plan& plan) {
  std::string text;
  for (const Input& input : plan.inputs) text += fmt::format("input {} -> s{}\n", quote(input.name), input.value.slot);
  print_thunks(plan.thunks, "", text);
  for (const Output& output : plan.outputs) {
    text += fmt::format("output {} = s{}\n", quote(output.name), output.value.slot);
  }
  return text;
}

}  // namespace pirogue::runtime
