// What the example leaves out: a type, an op that is only a formula, a reference kernel, and a device.

#include <pirogue/backend.h>

#include <cstring>

namespace {

using namespace pirogue;

void infer_same(Inference& c) { c.add_result(c.tensor(0)); }

Value* cube(Builder& b, const Operation&, const Values& x) {
  return b("expr.mul", {b("expr.mul", {x[0], x[0]}), x[0]});
}

void infer_box(Inference& c) { c.add_result(Type::of_dialect("full.box", {c.tensor(0)})); }

void infer_unbox(Inference& c) {
  if (c.operand(0).type.name() != "full.box") fail("expected a box, found {}", c.operand(0).type);
  c.add_result(c.operand(0).type.parameters()[0]);
}

bool open_box(Rewriter& b, Operation& op) {
  const Operation* box = op.is("full.unbox") ? op.operand(0)->producer("full.box") : nullptr;
  return box && b.replace(box->operand(0));
}

/// A device's addresses have this bit set, so that the host would crash on reading through one.
constexpr uintptr_t kFar = uintptr_t{1} << 62;

std::byte* toggled(const void* address, uintptr_t bit = kFar) {
  return reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(address) ^ bit);  // NOLINT(performance-no-int-to-ptr)
}

template <uintptr_t kBit>
Kernel compile_reverse(const Site&) {
  return [](const Signature& signature) {
    return Launch{.run = [count = element_count(signature.input_shape(0))](const Call& call) {
      const auto* x = reinterpret_cast<const float*>(toggled(call.inputs[0], kBit));
      std::reverse_copy(x, x + count, reinterpret_cast<float*>(toggled(call.outputs[0], kBit)));
    }};
  };
}

std::shared_ptr<std::byte> allocate_far(size_t bytes) {
  std::shared_ptr<std::byte> near = allocate_bytes(bytes);
  return {near, toggled(near.get())};
}

class FarStream : public Stream {
  void begin(const Limits&) override {}
  std::optional<std::chrono::nanoseconds> finish(bool) override { return std::nullopt; }
  std::shared_ptr<std::byte> allocate(size_t bytes) override { return allocate_far(bytes); }
  void upload(const void* from, void* to, size_t bytes) override { std::memcpy(toggled(to), from, bytes); }
  void download(const void* from, void* to, size_t bytes) override { std::memcpy(to, toggled(from), bytes); }
  void copy(const Copy& copy) override {
    for (size_t row = 0; row < copy.rows; ++row) {
      std::memcpy(toggled(copy.to) + row * copy.pitch, toggled(copy.from) + row * copy.bytes, copy.bytes);
    }
  }
};

class FarDevice : public Device {
  std::string name() const override { return "far"; }
  void require() const override {}
  std::unique_ptr<Stream> open_stream() const override { return std::make_unique<FarStream>(); }
  std::shared_ptr<std::byte> upload(const Tensor& tensor) const override {
    std::shared_ptr<std::byte> far = allocate_far(tensor.byte_size());
    std::memcpy(toggled(far.get()), tensor.data(), tensor.byte_size());
    return far;
  }
};

}  // namespace

void pirogue_register(Context& context, KernelRegistry& registry) {
  context.add(Dialect{
      .name = "full",
      .ops = {{.name = "full.cube", .operands = 1, .traits = Trait::Elementwise, .infer = infer_same, .formula = cube},
              {.name = "full.reverse", .operands = 1, .infer = infer_same},
              {.name = "full.box", .operands = 1, .infer = infer_box},
              {.name = "full.unbox", .operands = 1, .infer = infer_unbox}},
      .types = {{.name = "full.box", .parameters = 1}},
      .passes = {{.name = "full-open-boxes",
                  .run = [](Program& program) { rewrite(program.body(), open_box); },
                  .after = "lower-paddle"}}});
  registry.add("reference", {"full.reverse", {DType::F32}, compile_reverse<0>});
  registry.add({.name = "far",
                .priority = 1,
                .kernels = {{"full.reverse", {DType::F32}, compile_reverse<kFar>}},
                .device = std::make_shared<FarDevice>()});
}
