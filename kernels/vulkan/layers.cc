// The hand-written shaders in `shaders/`. Each has one body, instantiated for each row of `kVariants`.

#include <algorithm>
#include <set>

#include "dialects/expr/fusion.h"
#include "dialects/kernel/kernel.h"
#include "dialects/kernel/ops.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/window.h"
#include "kernels/vulkan/epilogue.h"
#include "kernels/vulkan/kernels.h"
#include "kernels/vulkan/launch.h"
#include "kernels/vulkan/plans.h"
#include "kernels/vulkan/queue.h"
#include "pir/walk.h"
#include "support/text.h"

namespace pirogue::vulkan {
namespace {

struct Variant {
  DType dtype;
  /// The GLSL that converts a loaded `element` to float.
  std::string_view widened;
  bool multiplies_in_f16 = false;
};

constexpr Variant kVariants[] = {{DType::F32, "(element)"},
                                 {DType::F16, "unpackHalf2x16(element).x", true},
                                 {DType::BF16, "uintBitsToFloat((element) << 16)"}};

struct Body {
  std::string name, op;
  Strings files;
  Plan (*plan)(const Operation&, const Signature&);
  /// Names for the leading operands, which the shader reads.
  Strings buffers = {"x"};
  /// Whether this body applies to the op. The first match wins.
  bool (*suits)(const Operation&, const Type& last_operand) = nullptr;
  std::string defines;
};

bool is_depthwise(const Operation& op, const Type& filter) {
  return op.attr(kGroupsAttr) > 1 && filter.has_rank() && filter.dim(1) == 1;
}

bool is_cubic(const Operation& op, const Type&) { return op.attr(kInterpolationAttr) == Interpolation::Cubic; }

// clang-format off
const std::vector<Body> kBodies = {
  {"matmul", tensor::kMatmulOp, {"matmul.glsl", "tiles.glsl"}, plan_matmul, {"x", "w"}},
  {"depthwise", tensor::kConvOp, {"window.glsl", "depthwise.glsl"}, plan_depthwise, {"x", "w"}, is_depthwise},
  {"conv", tensor::kConvOp, {"window.glsl", "convolution.glsl", "tiles.glsl"}, plan_convolution, {"x", "w"}},
  {"conv_transpose", tensor::kConvTransposeOp, {"window.glsl", "convolution.glsl", "tiles.glsl"}, plan_convolution,
   {"x", "w"}, nullptr, "#define TRANSPOSED\n"},
  {"pool", tensor::kPoolOp, {"window.glsl", "pool.glsl"}, plan_pool},
  {"nearest", tensor::kResizeOp, {"resize.glsl"}, plan_resize, {"x"}, nullptr, "#define TAPS 1\n"},
  {"cubic", tensor::kInterpolateOp, {"resize.glsl"}, plan_interpolation, {"x"}, is_cubic, "#define TAPS 4\n"},
  {"linear", tensor::kInterpolateOp, {"resize.glsl"}, plan_interpolation, {"x"}, nullptr, "#define TAPS 2\n"},
  {"arg_reduce", tensor::kArgReduceOp, {"arg_reduce.glsl"}, plan_arg_reduce},
};
// clang-format on

const Body& body_for(const Operation& op, const Type& last_operand) {
  return *std::ranges::find_if(
      kBodies, [&](const Body& body) { return op.is(body.op) && (!body.suits || body.suits(op, last_operand)); });
}

Shader shader_of(const Body& body, const Site& site, const Epilogue& epilogue) {
  const Variant& variant = *std::ranges::find(kVariants, site.inputs[0]->dtype(), &Variant::dtype);
  Shader shader = {.prefers_float16 = variant.multiplies_in_f16 && site.root().has(Trait::Product),
                   .body = fmt::format("{}#define WIDEN(element) {}\n", body.defines, variant.widened)};
  for (const std::string& name : body.buffers) shader.buffers.push_back({name, variant.dtype});
  if (is_float(site.outputs[0]->dtype())) {
    epilogue.add_to(shader);
  } else {
    shader.buffers.push_back({"result", site.outputs[0]->dtype(), true});
  }
  for (const std::string& file : body.files) shader.body += shader_text(file);
  return shader;
}

Launch prepare(const Site& site, const Epilogue& epilogue, const Signature& s) {
  const Operation& op = site.root();
  const Body& body = body_for(op, s.inputs[op.operands().size() - 1].type);
  std::vector<size_t> inputs = epilogue.inputs();
  for (size_t i = body.buffers.size(); i-- > 0;) inputs.insert(inputs.begin(), i);
  std::vector<Access> accesses;
  for (const size_t input : inputs) accesses.push_back({nullptr, bytes_of(s.inputs[input].type), false});
  accesses.push_back({nullptr, bytes_of(s.outputs[0].type), true});
  if (std::ranges::count(accesses, 0, &Access::bytes) > 0) return {};
  if (!epilogue.fits(s)) throw Declined("what is added to a layer is broadcast against its type");

  Queue& queue = Queue::of(s);
  const Plan plan = body.plan(op, s);
  require_trips(queue.gpu(), plan.trips);
  return {[=, &queue, &pipeline = pipeline_of(queue.gpu(), shader_of(body, site, epilogue)),
           words = parameter_words(plan.parameters)](const Call& call) mutable {
    for (size_t i = 0; i < inputs.size(); ++i) accesses[i].address = call.inputs[inputs[i]];
    accesses.back().address = call.outputs[0];
    if (plan.complete) plan.complete(call, words);
    queue.dispatch(pipeline, accesses, words, plan.groups);
  }};
}

/// A fusible resize is cheaper in a fusion. An integer resize may be keyed by the float dtype of its scales.
std::vector<Operation*> claim_resize(Operation& op) {
  return is_float(op.result()->dtype()) && !expr::is_fusible(op) ? std::vector{&op} : std::vector<Operation*>{};
}

Kernel compile_layer(const Site& site) {
  return with_cpu_fallback(
      [site, epilogue = Epilogue(site)](const Signature& s) { return prepare(site, epilogue, s); });
}

}  // namespace

Kernels layer_kernels() {
  std::vector<DType> dtypes;
  for (const Variant& variant : kVariants) dtypes.push_back(variant.dtype);
  const Strings channels_last = {std::string(tensor::kChannelsLast)};
  return {{tensor::kMatmulOp, dtypes, compile_layer, {""}, Epilogue::claim},
          {tensor::kConvOp, dtypes, compile_layer, channels_last, Epilogue::claim},
          {tensor::kConvTransposeOp, dtypes, compile_layer, channels_last, Epilogue::claim},
          {tensor::kPoolOp, dtypes, compile_layer, channels_last},
          {tensor::kResizeOp, dtypes, compile_layer, {""}, claim_resize},
          {tensor::kInterpolateOp, dtypes, compile_layer},
          {tensor::kArgReduceOp, dtypes, compile_layer}};
}

std::string layer_sources(const Program& program) {
  std::string text;
  std::set<std::string> printed;
  walk(program.body(), [&](const Operation& call) {
    if (!call.is(kernel::kCallOp) || call.attr(kBackendAttr) != "vulkan") return;
    if (std::ranges::count(kBodies, call.attr(kOpAttr), &Body::op) == 0) return;
    const Site site = site_of(call);
    const Body& body = body_for(site.root(), site.root().operands().back()->type());
    const std::string source = shader_of(body, site, Epilogue(site)).source({});
    if (!printed.insert(source).second) return;
    text += fmt::format("// {}_{}: {}, first from {}\n{}\n", body.name, call.attr(kDtypeAttr),
                        kernel::describe_choice(call), quote(call.origin()), source);
  });
  return text;
}

}  // namespace pirogue::vulkan
