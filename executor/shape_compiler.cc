#include "executor/shape_compiler.h"

#include <algorithm>

#include "pir/guards.h"
#include "pir/inference.h"

namespace pirogue {
namespace {

using Opcode = ShapeCompiler::Opcode;

/// Inference takes a symbol to be below this where it asks whether an i32 wraps or a slice's bound is past the end.
constexpr int64_t kMaxSymbol = int64_t{1} << 28;

/// Makes the facts of a site's inputs from fresh symbols, with a guard for all that it takes from their stated types.
class Arguments {
 public:
  explicit Arguments(ShapeCompiler& code) : code_(code) {}

  Type type_like(const Type& stated) {
    require_equal(code_.next_argument(), stated.rank());
    Dims dims;
    for (const Dim& dim : stated.dims()) dims.push_back(next(dim));
    return stated.with_dims(std::move(dims));
  }

  Dims elements_like(const Facts& stated) {
    const auto shape = stated.type.static_shape();
    if (!shape || shape->size() > 1 || element_count(*shape) > kMaxTrackedElements) fail("too many sizes");
    Dims elements = stated.elements.value_or(Dims(element_count(*shape), Dim::unknown()));
    for (Dim& element : elements) element = next(element);
    return elements;
  }

 private:
  void require_equal(int64_t argument, const Dim& dim) {
    code_.emit(Opcode::GuardEqual, argument, code_.register_of(dim));
  }

  Dim next(const Dim& stated) {
    const int64_t argument = code_.next_argument();
    const std::string key = stated.str();
    if (const auto seen = seen_.find(key); stated.is_constant() || (seen != seen_.end() && !stated.is_unknown())) {
      const Dim& dim = stated.is_constant() ? stated : seen->second;
      require_equal(argument, dim);
      return dim;
    }
    const Dim symbol = Dim::symbol(fmt::format("a{}", argument));
    code_.emit(Opcode::GuardLessEqual, code_.register_of(0), argument);
    code_.emit(Opcode::GuardLessEqual, argument, code_.register_of(kMaxSymbol));
    code_.bind(symbol, argument);
    return seen_[key] = symbol;
  }

  ShapeCompiler& code_;
  std::map<std::string, Dim> seen_;
};

std::vector<Facts> symbolic_inputs(const Site& site, const runtime::KernelCall& call, ShapeCompiler& code) {
  Arguments arguments(code);
  std::vector<Facts> inputs;
  for (size_t i = 0; i < site.inputs.size(); ++i) {
    const Type& stated = site.inputs[i]->type();
    inputs.push_back({call.inputs[i].is_packed() ? stated : arguments.type_like(stated)});
  }
  for (const size_t i : call.size_inputs) {
    if (site.inputs[i]->dtype() != DType::I32 && site.inputs[i]->dtype() != DType::I64) fail("these are no sizes");
    inputs[i].elements = arguments.elements_like(site.inputs[i]->facts());
  }
  return inputs;
}

/// Whether a kernel takes the elements of `value` from its signature.
bool needs_elements(const Value& value, const Site& site) {
  if (!is_integer(value.dtype())) return false;
  if (value.producer() == &site.root() && site.root().has(Trait::Measures)) return true;
  return std::ranges::any_of(value.uses(), [&](const Use& use) {
    return use.user->def().is_size_operand(use.index) && std::ranges::count(site.ops, use.user) > 0;
  });
}

runtime::Shaped registers_of(const Facts& facts, bool with_elements, ShapeCompiler& code) {
  const auto at_least = [&](int64_t min, const Dim& dim) {
    const int64_t index = code.register_of(dim);
    if (!dim.is_constant() || dim.value() < min) code.emit(Opcode::GuardLessEqual, code.register_of(min), index);
    return index;
  };
  runtime::Shaped registers;
  for (const Dim& dim : facts.type.dims()) registers.shape.push_back(at_least(1, dim));
  if (!with_elements) return registers;
  if (!facts.elements) fail("the elements are not known");
  registers.elements.emplace();
  for (const Dim& element : *facts.elements) {
    const bool may_wrap = facts.type.dtype() == DType::I32 && !element.is_constant();
    const int64_t index = may_wrap ? at_least(INT32_MIN, element) : code.register_of(element);
    if (may_wrap) code.emit(Opcode::GuardLessEqual, index, code.register_of(INT32_MAX));
    registers.elements->push_back(index);
  }
  return registers;
}

}  // namespace

int64_t ShapeCompiler::emit(Opcode opcode, int64_t a, int64_t b) {
  function_.steps.push_back({opcode, a, b});
  return std::ssize(function_.steps) - 1;
}

int64_t ShapeCompiler::register_of(const Dim& dim) {
  const std::string text = dim.str();
  if (const auto known = registers_.find(text); known != registers_.end()) return known->second;
  if (dim.is_constant()) return registers_[text] = emit(Opcode::Constant, dim.value());

  using Kind = Dim::Parts::Kind;
  const auto [kind, operands] = dim.parts();
  if (kind == Kind::Leaf) fail("no input gives the size {} by itself", text);
  const Opcode opcode = kind == Kind::Sum        ? Opcode::Add
                        : kind == Kind::Product  ? Opcode::Mul
                        : kind == Kind::Quotient ? Opcode::FloorDiv
                        : kind == Kind::Min      ? Opcode::Min
                        : kind == Kind::Max      ? Opcode::Max
                                                 : Opcode::Broadcast;
  int64_t total = register_of(operands[0]);
  for (const Dim& operand : std::span(operands).subspan(1)) total = emit(opcode, total, register_of(operand));
  return registers_[text] = total;
}

void compile_shape_function(const Site& site, runtime::KernelCall& call) {
  // A plug-in's inference may check sizes in ways that leave no guard.
  const auto is_built_in = [](const Operation* op) { return op->def().dialect() == "tensor"; };
  const auto has_rank = [](const Value* value) { return value->type().has_rank(); };
  if (!std::ranges::all_of(site.ops, is_built_in) || !std::ranges::all_of(site.inputs, has_rank)) return;

  ShapeCompiler code;
  std::vector<runtime::Shaped> registers;
  try {
    std::vector<Facts> inputs = symbolic_inputs(site, call, code);
    const GuardScope scope;
    const Signature signature = signature_of(site, std::move(inputs));
    for (const auto& [relation, left, right] : std::vector(scope.guards())) {
      const Opcode opcode = relation == Guard::Relation::Equal       ? Opcode::GuardEqual
                            : relation == Guard::Relation::LessEqual ? Opcode::GuardLessEqual
                                                                     : Opcode::Broadcast;
      const int64_t a = code.register_of(left);
      code.emit(opcode, a, code.register_of(right));
    }
    for (const Facts& input : signature.inputs) {
      registers.push_back(registers_of(input, input.elements.has_value(), code));
    }
    for (const Operation* op : site.ops) {
      for (const Value* result : op->results()) {
        registers.push_back(registers_of(signature.values.at(result), needs_elements(*result, site), code));
      }
    }
  } catch (const Error&) {
    // The general path finds the shapes, or the error, when the thunk runs.
    return;
  }
  call.shape_function = std::move(code).take();
  call.registers = std::move(registers);
}

}  // namespace pirogue
