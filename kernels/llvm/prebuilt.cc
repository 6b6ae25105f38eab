// The microkernels that most f32 models need. They are compiled when Pirogue is built, so a first call need not wait
// for them.

#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "dialects/tensor/term.h"
#include "kernels/llvm/attention/softmax_microkernel.h"
#include "kernels/llvm/conv/depthwise_microkernel.h"
#include "kernels/llvm/conv/winograd.h"
#include "kernels/llvm/jit/archive.h"
#include "pir/context.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

using tensor::Term;
/// Of a layer's result, a per-channel constant, and a tensor of the result's shape.
using Tail = std::function<Term(const Term& y, const Term& bias, const Term& residual)>;

Epilogue epilogue_of(Context& context, const Tail& tail) {
  constexpr int64_t kSize = 2;
  Program program(context);
  Builder b(program.body());
  const auto input = [&] { return Term(b, program.body().add_argument(Type::tensor(DType::F32, {kSize, kSize}))); };
  const Term x = input(), residual = input(),
             bias = x.with(tensor::constant(b, Tensor::of_floats(DType::F32, {kSize}, {1, 2})));
  tail(x.apply(tensor::kMatmulOp, {x}), bias, residual);
  Site site;
  for (const Operation& op : program.body()) {
    if (!op.has(Trait::Constant)) site.ops.push_back(&op);
  }
  return {site, site.root()};
}

/// Exporters write the operands of an addition in either order.
std::vector<Tail> common_tails(bool is_depthwise) {
  using Activation = Term (*)(const Term&);
  const std::array<Activation, 5> activations = {
      [](const Term& y) { return y; }, [](const Term& y) { return y.apply(tensor::kReluOp); },
      [](const Term& y) { return y.apply(tensor::kHardSwishOp, {}, {{kSlopeAttr, 1.0 / 6}, {kOffsetAttr, 0.5}}); },
      [](const Term& y) { return y.apply(tensor::kSiluOp); }, [](const Term& y) { return y.apply(tensor::kGeluOp); }};
  std::vector<Tail> tails = {[](const Term& y, const Term&, const Term&) { return y; }};
  for (const Activation f : activations) {
    tails.emplace_back([f](const Term& y, const Term& bias, const Term&) { return f(y + bias); });
    if (is_depthwise) continue;
    tails.insert(tails.end(), {[f](const Term& y, const Term& bias, const Term&) { return f(bias + y); },
                               [f](const Term& y, const Term& bias, const Term& x) { return f(y + bias + x); },
                               [f](const Term& y, const Term& bias, const Term& x) { return f(bias + y + x); },
                               [f](const Term& y, const Term& bias, const Term& x) { return f(x + (y + bias)); }});
  }
  return tails;
}

Microkernels common_microkernels(Context& context) {
  Microkernels all = {epilogue_microkernel(Epilogue::none()), softmax_microkernel({SoftmaxConfig::Bias::None, false}),
                      softmax_microkernel({SoftmaxConfig::Bias::PerKey, false})};
  for (int64_t n = float_lanes(); n <= kMaxNr; n += float_lanes()) {
    for (const bool is_from_memory : {false, true}) {
      all.push_back(gemm_microkernel(register_tile_for(n), {DType::F32, is_from_memory}));
    }
  }
  for (const Shape& filter : {Shape{1, 1, 3, 3}, {1, 1, 3}, {1, 1, 4}, {1, 1, 5}}) {
    std::ranges::copy(WinogradConv::microkernels(filter, DType::F32), std::back_inserter(all));
  }
  for (const Tail& tail : common_tails(false)) all.push_back(epilogue_microkernel(epilogue_of(context, tail)));
  for (const Tail& tail : common_tails(true)) {
    for (const auto& [width, stride] : {std::pair{3, 1}, {3, 2}, {5, 1}, {5, 2}, {7, 1}}) {
      all.push_back(depthwise_microkernel({.image_dtype = DType::F32,
                                           .result_dtype = DType::F32,
                                           .kernel_width = width,
                                           .stride_x = stride,
                                           .overlaps = true},
                                          epilogue_of(context, tail)));
    }
  }
  return all;
}

}  // namespace
}  // namespace pirogue::jit

/// For the program in `prebuild/`.
extern "C" [[gnu::visibility("default")]] void pirogue_prebuild(pirogue::Context& context) {
  const pirogue::TargetScope scope(pirogue::jit::archive_target());
  std::map<std::string, std::string> objects;
  for (const pirogue::jit::Microkernel& microkernel : pirogue::jit::common_microkernels(context)) {
    objects[microkernel.full_key()] =
        pirogue::jit::portable_object([&](llvm::Module& module) { return microkernel.generate(module); });
  }
  pirogue::jit::Archive::write(objects);
}
