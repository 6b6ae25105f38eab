// Which algorithm computes a layer. The rules follow from shapes, dtypes and the instruction set, and never from
// timing.

#include "kernels/llvm/policy.h"

#include <algorithm>

#include "dialects/kernel/kernel.h"
#include "dialects/kernel/ops.h"
#include "dialects/tensor/channels.h"
#include "dialects/tensor/masked_attention.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/quantization.h"
#include "dialects/tensor/tensor.h"
#include "dialects/tensor/transforms/tie_embeddings.h"
#include "dialects/tensor/window.h"
#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/attention/head_views.h"
#include "kernels/llvm/attention/heads.h"
#include "kernels/llvm/conv/winograd_axis.h"
#include "kernels/llvm/gemm/epilogue.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

using tensor::kAttentionOp, tensor::kConvOp, tensor::kConvTransposeOp, tensor::kGatherOp, tensor::kMatmulOp,
    tensor::kPoolOp, tensor::kRopeOp;
using tensor::kConvFilterGradientOp, tensor::kConvInputGradientOp, tensor::kMaskedAttentionGradientOp,
    tensor::kMaskedAttentionOp;
using tensor::kIntegerConvOp, tensor::kIntegerMatmulOp, tensor::kQuantizedMatmulOp;
using Ops = std::vector<Operation*>;

/// The depthwise microkernel is unrolled along the window.
constexpr int64_t kMaxDepthwiseWidth = 11, kMaxDepthwiseStride = 2;
/// So many products of 8-bit differences add up exactly in f32.
constexpr int64_t kMaxExactTaps = 256;
/// Where two layers are fused, each block reads all of a 1x1 filter.
constexpr int64_t kMaxFusedWeights = 1 << 18;
/// With fewer channels, Winograd's transforms cost more than it saves.
constexpr int64_t kMinWinogradChannels = 16;
/// A transform along one axis saves less, and needs so many multiplications for each element of the result.
constexpr int64_t kMinLineWinogradK = 128;
/// The channels of a picture, whose transpose is slower than its first convolution.
constexpr int64_t kMaxPlanes = 4;
/// Packing B on each call is repaid if a side of it is as short as an attention head, or if A has so many rows.
constexpr int64_t kMaxHeadSize = 128, kMinDynamicRows = 8;
/// The K of a filter's gradient is the pixels, which oneDNN shares among the threads and the GEMM does not.
constexpr int64_t kMaxUnsharedPixels = 128;

bool all_are(const Ints& values, int64_t wanted) { return std::ranges::count(values, wanted) == std::ssize(values); }

const Shape& weights(const Operation& layer) { return layer.operand(1)->constant()->shape(); }

bool has_weights(const Operation& layer, size_t rank) {
  const Weight* weight = layer.operand(1)->constant();
  return weight && weight->shape().size() == rank && weight->size() > 0;
}

bool has_rank(const Operation& layer) { return layer.result()->type().has_rank(); }

bool has_faster_dtype(const Operation& layer) { return multiplies_faster(layer.result()->dtype()); }

// Convolutions.

/// Of one or two axes, by a constant filter.
bool is_flat(const Operation& conv) { return has_weights(conv, 3) || has_weights(conv, 4); }

bool is_depthwise_by(const Shape& filter, const Operation& conv) {
  return filter[0] == conv.attr(kGroupsAttr) && filter[0] > 1 && filter[1] == 1 &&
         filter.back() <= kMaxDepthwiseWidth && conv.attr(kStridesAttr).back() <= kMaxDepthwiseStride &&
         all_are(conv.attr(kDilationsAttr), 1);
}

bool is_depthwise(const Operation& conv) { return is_flat(conv) && is_depthwise_by(weights(conv), conv); }

bool is_dense(const Operation& conv) { return is_flat(conv) && conv.attr(kGroupsAttr) == 1; }

/// Narrower groups leave most lanes idle, which is still far faster than `reference`.
bool suits_direct(const Operation& conv) {
  const int64_t groups = conv.attr(kGroupsAttr);
  return (is_flat(conv) || has_weights(conv, 5)) &&
         (groups == 1 || weights(conv)[0] / groups >= float_lanes() || !cpu_target().has_onednn);
}

bool is_pointwise(const Operation& conv) { return is_dense(conv) && tensor::keeps_pixels_apart(conv); }

bool widens_in_f32(const Operation& conv) {
  return is_pointwise(conv) && conv.result()->dtype() == DType::F32 && weights(conv)[0] > weights(conv)[1] &&
         element_count(weights(conv)) <= kMaxFusedWeights;
}

/// Whether it alone reads a picture's transpose to channels-last, and so can read the planes instead.
bool reads_planes(const Operation& conv) {
  const Operation* transpose = conv.operand(0)->producer(tensor::kTransposeOp);
  return is_dense(conv) && weights(conv)[1] <= kMaxPlanes && transpose && conv.operand(0)->sole_user() &&
         &transpose->block() == &conv.block() && transpose->attr(kPermAttr) == Ints{0, 2, 3, 1};
}

bool suits_winograd(const Operation& conv) {
  if (!is_dense(conv)) return false;
  const Shape& filter = weights(conv);
  const auto [y, x] = winograd_axes(filter);
  const bool is_square = !y.is_direct() && !x.is_direct(), is_line = y.is_direct() != x.is_direct();
  return (is_square || (is_line && element_count(filter) / filter[0] >= kMinLineWinogradK)) &&
         std::min(filter[0], filter[1]) >= kMinWinogradChannels && all_are(conv.attr(kStridesAttr), 1);
}

/// Whether the windows of a transposed convolution tile its result.
bool upsamples(const Operation& conv) {
  return is_dense(conv) && has_weights(conv, 4) && conv.operands().size() == 2 && !conv.attr(kSamePaddingAttr) &&
         conv.attr(kStridesAttr) == Ints{weights(conv)[2], weights(conv)[3]} && all_are(conv.attr(kPadsAttr), 0) &&
         all_are(conv.attr(kOutputPaddingAttr), 0) && all_are(conv.attr(kDilationsAttr), 1);
}

bool upsamples_to_one_vector(const Operation& conv) {
  return upsamples(conv) && conv.result()->dtype() == DType::F32 &&
         element_count(weights(conv)) / weights(conv)[0] <= float_lanes();
}

// Convolutions by a filter that changes, and the gradients of any.

/// If it is in f32, has a fixed shape and elements, and is not transposed.
std::optional<Shape> plain_filter(const Operation& conv) {
  const Value* filter = conv.is(kConvFilterGradientOp) ? conv.result() : conv.operand(1);
  const auto shape = filter->type().static_shape();
  const bool is_plain = shape && element_count(*shape) > 0 && filter->dtype() == DType::F32;
  return is_plain && !tensor::is_transposed(conv) && !(conv.is(kConvOp) && filter->constant()) ? shape : std::nullopt;
}

/// A stride longer than the window would leave some pixels of the input's gradient with no taps.
bool is_dynamic_depthwise(const Operation& conv) {
  const auto filter = plain_filter(conv);
  return filter && filter->size() <= 4 && is_depthwise_by(*filter, conv) &&
         std::ranges::equal(std::span(*filter).subspan(2), conv.attr(kStridesAttr), std::greater_equal());
}

bool is_dynamic_pointwise(const Operation& conv) {
  const auto filter = plain_filter(conv);
  return filter && element_count(*filter) == (*filter)[0] * (*filter)[1] && conv.attr(kGroupsAttr) == 1 &&
         all_are(conv.attr(kStridesAttr), 1) && all_are(conv.attr(kPadsAttr), 0);
}

bool is_pointwise_on_small_images(const Operation& conv) {
  const Type& dy = conv.operand(0)->type();
  return is_dynamic_pointwise(conv) && dy.has_rank() &&
         provably_less(product(Dims(dy.dims().begin() + 1, dy.dims().end() - 1)), kMaxUnsharedPixels + 1);
}

// Matmuls.

const Dim& k_of(const Operation& matmul) {
  return matmul.operand(1)->type().dim(matmul.attr(kTransposeRightAttr) ? -1 : -2);
}

bool is_by_constant_matrix(const Operation& matmul) {
  return has_weights(matmul, 2) && !matmul.attr(kTransposeLeftAttr);
}

bool is_by_f32_matrices(const Operation& matmul) {
  const Type& right = matmul.operand(1)->type();
  return right.dtype() == DType::F32 && right.has_rank() && right.rank() >= 2;
}

/// oneDNN does not split K, and so long a sum would drift.
bool may_have_long_k(const Operation& matmul) {
  return is_by_f32_matrices(matmul) && !provably_less(k_of(matmul), tensor::kMaxUnblockedDepth + 1);
}

bool repays_packing_each_call(const Operation& matmul) {
  if (!is_by_f32_matrices(matmul)) return false;
  if (!cpu_target().has_onednn) return true;
  if (matmul.operand(1)->constant()) return false;
  const Type &left = matmul.operand(0)->type(), &right = matmul.operand(1)->type();
  return provably_less(right.dim(-1), kMaxHeadSize + 1) || provably_less(right.dim(-2), kMaxHeadSize + 1) ||
         (left.has_rank() && !provably_less(gemm_shape(matmul, left, right).rows, kMinDynamicRows));
}

// Attention in training.

/// Whether the scale and the widths are constants, and nothing broadcasts but the bias, and keys and values together
/// over the last axis of heads. So each gradient has one place to be summed in.
bool has_whole_heads(const Operation& attention) {
  using enum tensor::masked::Operand;
  const Type &queries = attention.operand(kQueries)->type(), &keys = attention.operand(kKeys)->type(),
             &values = attention.operand(kValues)->type();
  const Type& result =
      (attention.is(kMaskedAttentionOp) ? attention.result() : attention.operand(kResultGradient))->type();
  const auto is_ranked_alike = [&](const Type* type) { return type->has_rank() && type->rank() == queries.rank(); };
  const auto has_width = [](const Type& type) { return type.dim(-1).is_constant() && type.dim(-1).value() > 0; };
  if (!std::ranges::all_of(std::array{&queries, &keys, &values, &result}, is_ranked_alike) || !has_width(keys) ||
      !has_width(values) || !tensor::constant_number(attention.operand(kScale))) {
    return false;
  }
  for (int64_t axis = 0; axis + 1 < queries.rank(); ++axis) {
    const Dim& own = keys.dim(axis);
    const bool may_differ = axis == queries.rank() - 2 || (axis == queries.rank() - 3 && own == 1);
    if (!provably_equal(queries.dim(axis), result.dim(axis)) || !provably_equal(own, values.dim(axis)) ||
        (!may_differ && !provably_equal(own, queries.dim(axis)))) {
      return false;
    }
  }
  return true;
}

// Quantised layers.

bool are_constants(const Operation& layer, size_t first) {
  return std::ranges::all_of(std::span(layer.operands()).subspan(first),
                             [](const Value* operand) { return operand->constant(); });
}

bool has_byte_dot() { return cpu_target().byte_dot != ByteDot::None; }

/// Its zero point is the level of its padding.
bool has_u8_zero(const Operation& conv) {
  // It was checked when the kernel was claimed, and the cast is outside the kernel.
  if (conv.parent() && conv.parent()->is(kernel::kCallOp)) return true;
  const Value* zero = conv.operand(tensor::kActivationZero);
  const auto number = tensor::constant_number(zero);
  return number ? *number >= 0 && *number <= UINT8_MAX
                : zero->producer(tensor::kCastOp) && zero->producer()->operand(0)->dtype() == DType::U8;
}

bool is_dense_integer_conv(const Operation& conv) {
  return has_byte_dot() && is_dense(conv) && are_constants(conv, tensor::kWeightZero) && has_u8_zero(conv);
}

bool is_exact_depthwise(const Operation& conv) {
  if (!is_depthwise(conv) || conv.operands().size() > tensor::kIntegerBias || conv.result()->dtype() != DType::F32) {
    return false;
  }
  return are_constants(conv, tensor::kWeightZero) && has_u8_zero(conv) &&
         element_count(weights(conv)) / weights(conv)[0] <= kMaxExactTaps;
}

bool is_by_constant_levels(const Operation& matmul) {
  const Type &left = matmul.operand(0)->type(), &zero = matmul.operand(tensor::kActivationZero)->type();
  if (!has_byte_dot() || !has_weights(matmul, 2) || !are_constants(matmul, tensor::kWeightZero) || !zero.has_rank() ||
      !left.has_rank()) {
    return false;
  }
  return product(zero.dims()) == 1 || provably_equal(product(zero.dims()) * left.dim(-1), product(left.dims()));
}

bool is_by_constant_blocks(const Operation& matmul) {
  return has_byte_dot() && has_weights(matmul, 3) && are_constants(matmul, 2);
}

// The ops that each algorithm computes with its layer.

Ops alone(Operation& layer) { return {&layer}; }
Ops with_epilogue(Operation& layer) { return Epilogue::claim(layer); }
Ops with_epilogue_but_no_residual(Operation& layer) { return Epilogue::claim(layer, 0); }

Ops with_epilogue_of_variables(Operation& layer) { return Epilogue::claim(layer, kMaxResiduals, true); }

Ops with_transpose(Operation& conv) {
  Ops ops = with_epilogue(conv);
  ops.insert(ops.begin(), conv.operand(0)->producer());
  return ops;
}

/// Empty unless a small 1x1 convolution alone reads the result.
Ops with_pointwise(Operation& conv) {
  Ops ops = with_epilogue_but_no_residual(conv);
  const Value* between = ops.back()->result();
  Operation* next = between->sole_user();
  if (!next || !next->is(kConvOp) || next->operand(0) != between || &next->block() != &conv.block() ||
      next->attr(kLayoutAttr) != tensor::kChannelsLast || !is_pointwise(*next) || has_faster_dtype(*next) ||
      element_count(weights(*next)) > kMaxFusedWeights) {
    return {};
  }
  std::ranges::copy(with_epilogue(*next), std::back_inserter(ops));
  return ops;
}

/// On less than half a vector, an epilogue would spend its time on lanes that are not stored.
Ops with_epilogue_if_wide(Operation& conv) {
  return weights(conv)[1] * weights(conv)[3] * 2 < float_lanes() ? alone(conv) : with_epilogue(conv);
}

Ops with_epilogue_if_k_is_whole(Operation& matmul) {
  const bool fits =
      provably_less(k_of(matmul), kMaxUnsplitK + 1) && !matmul.attr(kTransposeLeftAttr) && tensor::channels_of(matmul);
  return fits ? Epilogue::claim(matmul, kMaxResiduals, true) : alone(matmul);
}

Ops with_epilogue_if_channels_are_whole(Operation& conv) {
  return conv.operand(1)->type().dim(1).value() <= kMaxUnsplitK ? with_epilogue_of_variables(conv) : alone(conv);
}

struct Rule {
  OpName op;
  bool (*when)(const Operation& layer);
  /// Null to leave the layer to oneDNN.
  const Algorithm* use = nullptr;
  /// As `kernel.call` shows it.
  std::string_view name = {};
  /// If it gives no ops, the next rule is tried.
  Ops (*claim)(Operation& layer) = with_epilogue;
  /// How many of those ops are `op`.
  int64_t layers = 1;
};

/// The first rule that fits is taken, and a layer that fits none is oneDNN's.
// clang-format off
constexpr Rule kPolicy[] = {
    {.op = kConvOp, .when = is_depthwise, .use = &kSeparableConv, .name = "separable", .claim = with_pointwise,
     .layers = 2},
    {.op = kConvOp, .when = is_depthwise, .use = &kDepthwiseConv, .name = "depthwise",
     .claim = with_epilogue_but_no_residual},
    {.op = kConvOp, .when = has_faster_dtype},
    {.op = kConvOp, .when = reads_planes, .use = &kDirectConv, .name = "direct", .claim = with_transpose},
    {.op = kConvOp, .when = suits_winograd, .use = &kWinogradOrDirectConv, .name = "winograd or direct"},
    {.op = kConvOp, .when = widens_in_f32, .use = &kBackToBackGemm, .name = "back to back", .claim = with_pointwise,
     .layers = 2},
    {.op = kConvOp, .when = is_pointwise, .use = &kPackedGemm, .name = "pointwise"},
    {.op = kConvOp, .when = suits_direct, .use = &kDirectConv, .name = "direct"},

    {.op = kConvOp, .when = is_dynamic_depthwise, .use = &kDynamicDepthwise, .name = "dynamic depthwise",
     .claim = alone},
    {.op = kConvInputGradientOp, .when = is_dynamic_depthwise, .use = &kDynamicDepthwise, .name = "dynamic depthwise",
     .claim = alone},
    {.op = kConvFilterGradientOp, .when = is_dynamic_depthwise, .use = &kDepthwiseFilterGradient, .name = "tap sums",
     .claim = alone},
    {.op = kConvOp, .when = is_dynamic_pointwise, .use = &kDynamicGemm, .name = "dynamic gemm",
     .claim = with_epilogue_if_channels_are_whole},
    {.op = kConvInputGradientOp, .when = is_dynamic_pointwise, .use = &kDynamicGemm, .name = "dynamic gemm",
     .claim = alone},
    {.op = kConvFilterGradientOp, .when = is_pointwise_on_small_images, .use = &kDynamicGemm,
     .name = "dynamic gemm", .claim = alone},

    {.op = kConvTransposeOp, .when = has_faster_dtype},
    {.op = kConvTransposeOp, .when = upsamples_to_one_vector, .use = &kNarrowTransposedConv,
     .name = "narrow transposed", .claim = alone},
    {.op = kConvTransposeOp, .when = upsamples, .use = &kTransposedConv, .name = "transposed",
     .claim = with_epilogue_if_wide},
    {.op = kConvTransposeOp, .when = is_dense, .use = &kTransposedByPhases, .name = "transposed by phases"},

    {.op = kMatmulOp, .when = has_faster_dtype},
    {.op = kMatmulOp, .when = is_by_constant_matrix, .use = &kPackedGemm, .name = "gemm"},
    {.op = kMatmulOp, .when = may_have_long_k, .use = &kDynamicGemm, .name = "dynamic gemm", .claim = alone},
    {.op = kMatmulOp, .when = repays_packing_each_call, .use = &kDynamicGemm, .name = "dynamic gemm",
     .claim = with_epilogue_if_k_is_whole},

    {.op = kIntegerConvOp, .when = is_exact_depthwise, .use = &kDepthwiseConv, .name = "depthwise",
     .claim = with_epilogue_but_no_residual},
    {.op = kIntegerConvOp, .when = is_dense_integer_conv, .use = &kIntegerGemm, .name = "integer gemm",
     .claim = with_epilogue_of_variables},
    {.op = kIntegerMatmulOp, .when = is_by_constant_levels, .use = &kIntegerGemm, .name = "integer gemm",
     .claim = with_epilogue_of_variables},
    {.op = kQuantizedMatmulOp, .when = is_by_constant_blocks, .use = &kBlockGemm, .name = "block gemm"},

    {.op = kPoolOp, .when = [](const Operation& pool) { return pool.attr(kStridesAttr).size() <= 3; },
     .use = &kPooling, .name = "pool", .claim = alone},
    {.op = kAttentionOp, .when = has_rank, .use = &kAttention, .name = "attention", .claim = claim_with_views},
    {.op = kMaskedAttentionOp, .when = has_whole_heads, .use = &kAttention, .name = "attention",
     .claim = claim_with_views},
    {.op = kMaskedAttentionGradientOp, .when = has_whole_heads, .use = &kAttentionGradient,
     .name = "attention gradient", .claim = claim_with_views},
    {.op = kRopeOp, .when = has_rank, .use = &kRope, .name = "rope", .claim = claim_with_views},
    {.op = kGatherOp, .when = tensor::is_embedding, .use = &kEmbedding, .name = "embedding", .claim = alone},
};
// clang-format on

Ops claim(Operation& layer) {
  for (const Rule& rule : kPolicy) {
    if (!layer.is(rule.op) || !rule.when(layer)) continue;
    if (!rule.use) break;
    if (Ops ops = rule.claim(layer); !ops.empty()) return ops;
  }
  return {};
}

/// The rule that claims `ops`, or null.
const Rule* find_rule(const std::vector<const Operation*>& ops) {
  // Once they are in a call, their operands' producers are hidden in calls too, and the choice is on record.
  const Operation* call = ops.front()->parent();
  const bool is_chosen = call && call->is(kernel::kCallOp);
  const Rule* found = std::ranges::find_if(kPolicy, [&](const Rule& rule) {
    if (is_chosen) return rule.op == call->attr(kOpAttr) && rule.use && rule.name == call->attr(kAlgorithmAttr);
    const auto is_layer = [&](const Operation* op) { return op->is(rule.op); };
    return rule.use && std::ranges::count_if(ops, is_layer) == rule.layers &&
           rule.when(**std::ranges::find_if(ops, is_layer));
  });
  return found == std::end(kPolicy) ? nullptr : found;
}

const Rule& rule_for(const std::vector<const Operation*>& ops) {
  const Rule* rule = find_rule(ops);
  if (!rule) fail("the llvm back end has no algorithm for {}", ops.front()->name());
  return *rule;
}

bool packs(const Operation& op, size_t operand) {
  const Rule* rule = find_rule({&op});
  return rule && op.is(rule->op) && std::ranges::count(rule->use->packed_operands, operand) > 0;
}

}  // namespace

std::vector<KernelDef> layer_kernels() {
  using enum DType;
  const Strings channels_last = {std::string(tensor::kChannelsLast)};
  const std::vector<std::vector<DType>> unsigned_by_bytes = {{U8, I8}, {U8, U8}};
  std::vector<KernelDef> kernels = {
      {.op = kConvOp, .dtypes = {F32, BF16, F16}, .layouts = channels_last},
      {.op = kConvTransposeOp, .dtypes = {F32, BF16, F16}, .layouts = channels_last},
      {.op = kConvInputGradientOp, .dtypes = {F32}, .layouts = channels_last},
      {.op = kConvFilterGradientOp, .dtypes = {F32}, .layouts = channels_last},
      {.op = kPoolOp, .dtypes = {F32, BF16, F16, U8}, .layouts = channels_last},
      {.op = kMatmulOp, .dtypes = {F32, BF16, F16}},
      {.op = kIntegerConvOp, .dtypes = {F32, U8}, .layouts = channels_last, .operand_dtypes = unsigned_by_bytes},
      {.op = kIntegerMatmulOp, .dtypes = {F32, U8}, .operand_dtypes = unsigned_by_bytes},
      {.op = kQuantizedMatmulOp, .dtypes = {F32}},
      {.op = kAttentionOp, .dtypes = {F32}, .growing_axes = growing_axes_of_attention},
      {.op = kMaskedAttentionOp, .dtypes = {F32}},
      {.op = kMaskedAttentionGradientOp, .dtypes = {F32}},
      {.op = kRopeOp, .dtypes = {F32, BF16, F16}},
      {.op = kGatherOp, .dtypes = {F32}}};
  for (KernelDef& kernel : kernels) {
    kernel.compile = [](const Site& site) { return rule_for(site.ops).use->compile(site); };
    kernel.claim = claim;
    kernel.packs = packs;
    kernel.compiles_in_parallel = true;
    kernel.algorithm = [](const Ops& ops) { return std::string(rule_for({ops.begin(), ops.end()}).name); };
  }
  return kernels;
}

Microkernels layer_microkernels(const Site& site) {
  const Rule* rule = find_rule(site.ops);
  return rule ? rule->use->microkernels(site) : Microkernels();
}

}  // namespace pirogue::jit
