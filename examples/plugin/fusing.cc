// A plug-in that takes part in fusion from both sides. docs/plugins.md walks through it.

#include <pirogue/plugin.h>

namespace {

using namespace pirogue;

// fusing.softsign has only a formula, so every back end generates it, fused with its neighbours.

Value* softsign(Builder& b, const Operation&, const Values& elements) {
  const expr::Scalar x(b, elements[0]);
  return (x / (1 + abs(x))).value();
}

void infer_softsign(Inference& c) {
  if (!is_float(c.tensor(0).dtype())) fail("expected floats, found {}", c.tensor(0));
  c.add_result(c.tensor(0));
}

// A back end with one kernel, for a mul and the add after it.

std::vector<Operation*> claim_multiply_add(Operation& mul) {
  Operation* add = mul.result()->sole_user();
  if (!add || !add->is(tensor::kAddOp) || &add->block() != &mul.block()) return {};
  return {&mul, add};
}

Kernel compile_multiply_add(const Site&) {
  // The inputs are the mul's two operands, and then the add's other one.
  return [](const Signature& signature) -> Launch {
    const Shape shape = signature.output_shape();
    for (size_t i = 0; i < 3; ++i) {
      // It does not broadcast. A null launch leaves these shapes to `reference`.
      if (signature.input_shape(i) != shape) return {};
    }
    return {.run = [count = element_count(shape)](const Call& call) {
      const auto input = [&](size_t index) { return static_cast<const float*>(call.inputs[index]); };
      auto* y = static_cast<float*>(call.outputs[0]);
      for (int64_t i = 0; i < count; ++i) y[i] = input(0)[i] * input(1)[i] + input(2)[i];
    }};
  };
}

}  // namespace

void pirogue_register(Context& context, KernelRegistry& registry) {
  context.add(Dialect{.name = "fusing",
                      .ops = {{.name = "fusing.softsign",
                               .operands = 1,
                               .traits = Trait::Elementwise,
                               .infer = infer_softsign,
                               .formula = softsign}}});
  registry.add({.name = "fusing",
                .priority = 100,
                .kernels = {{.op = tensor::kMulOp,
                             .dtypes = {DType::F32},
                             .compile = compile_multiply_add,
                             .claim = claim_multiply_add}}});
}
