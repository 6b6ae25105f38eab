#include "dialects/tensor/transforms/quantize_layers.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "dialects/tensor/op_views.h"
#include "dialects/tensor/quantization.h"
#include "dialects/tensor/window.h"
#include "pir/rewriter.h"
#include "pir/walk.h"
#include "support/block_quantization.h"
#include "support/halves.h"
#include "support/magnitude.h"
#include "support/text.h"

namespace pirogue::tensor {
namespace {

/// With a smaller matrix, rounding the activations costs about as much as the integer GEMM saves.
constexpr int64_t kMinK = 32, kMinN = 48, kMinWeights = 4096;

/// A constant matrix, and the ops that multiply by it or look up its rows.
struct Layer {
  Weight matrix;
  /// Whether it is [N, K], and not [K, N].
  bool transposed;
  std::vector<Operation*> ops;
  int bits = 8;

  int64_t n() const { return matrix.shape()[transposed ? 0 : 1]; }
  int64_t k() const { return matrix.shape()[transposed ? 1 : 0]; }
  size_t count(OpName name) const {
    return std::ranges::count_if(ops, [&](const Operation* op) { return op->is(name); });
  }
  bool multiplies() const { return count(kGatherOp) < ops.size(); }
};

/// The variable in an origin such as `paddle.conv2d -> y` or `MatMul "y"`.
std::string name_of(const Operation* op) {
  constexpr std::string_view kArrow = " -> ";
  std::string origin = op->describe();
  if (const size_t quote = origin.find('"'); origin.ends_with('"'))
    return origin.substr(quote + 1, origin.size() - quote - 2);
  const size_t arrow = origin.find(kArrow);
  return arrow == std::string::npos ? origin : origin.substr(arrow + kArrow.size());
}

bool is_narrow_float(DType dtype) { return dtype == DType::F32 || is_half(dtype); }

/// Looks through a cast from a half type, which is not folded since the weights would grow.
const Weight* float_weights(const Value* value) {
  if (!is_narrow_float(value->dtype())) return nullptr;
  if (const Operation* cast = value->producer(kCastOp); cast && value->dtype() == DType::F32) value = cast->operand(0);
  return is_narrow_float(value->dtype()) ? value->constant() : nullptr;
}

std::optional<Layer> match_layer(const Operation& op) {
  if (!op.is(kMatmulOp) && !op.is(kConvOp) && !op.is(kGatherOp)) return std::nullopt;
  const Value* operand = op.operand(op.is(kGatherOp) ? 0 : 1);
  bool transposed = !op.is(kMatmulOp) || op.attr(kTransposeRightAttr);
  if (const auto swap = TransposeOp::producer_of(operand); swap && op.is(kMatmulOp) && swap.perm() == Ints{1, 0}) {
    operand = swap.input();
    transposed = !transposed;
  }
  const Weight* weights = float_weights(operand);
  if (!weights) return std::nullopt;
  const Shape& shape = weights->shape();
  const bool matches = op.is(kConvOp)     ? operand->constant() && keeps_pixels_apart(op)
                       : op.is(kMatmulOp) ? shape.size() == 2 && !op.attr(kTransposeLeftAttr)
                                          : shape.size() == 2 && operand->type().axis(op.attr(kAxisAttr)) == 0;
  if (!matches) return std::nullopt;
  return Layer{.matrix = weights->reshaped({shape[0], shape[1]}), .transposed = transposed};
}

std::vector<Layer> layers_in(const Program& program) {
  std::vector<Layer> layers;
  std::map<std::tuple<const void*, Shape, bool>, size_t> indices;
  for_each_open_block(program.body(), [&](Block& block) {
    for (Operation& op : block) {
      const std::optional<Layer> layer = match_layer(op);
      if (!layer) continue;
      const auto [entry, is_new] =
          indices.try_emplace({layer->matrix.identity(), layer->matrix.shape(), layer->transposed}, layers.size());
      if (is_new) layers.push_back(*layer);
      layers[entry->second].ops.push_back(&op);
    }
  });
  return layers;
}

bool is_worth_quantizing(const Layer& layer, const Precision& precision) {
  if (layer.k() < kMinK || layer.n() < kMinN || layer.matrix.size() < kMinWeights) return false;
  if (precision.dtype == DType::I8 && layer.multiplies()) return true;
  // Narrow weights alone save only memory and its traffic, which a convolution is not bound by.
  return precision.weight_bits != 0 && layer.count(kConvOp) == 0 && layer.matrix.byte_size() >= kMinNarrowedBytes;
}

/// Embeddings keep 8 bits, and so does a layer that is wider than all others, as the projection onto a vocabulary is.
void choose_4_bit_layers(std::vector<Layer>& layers) {
  Ints widths;
  for (const Layer& layer : layers) {
    if (layer.multiplies()) widths.push_back(layer.n());
  }
  std::ranges::sort(widths, std::greater());
  for (Layer& layer : layers) {
    if (layer.count(kGatherOp) == 0 && (widths.size() == 1 || layer.n() <= widths[1])) layer.bits = 4;
  }
}

std::vector<Layer> chosen_layers(const Program& program, const Precision& precision) {
  const std::set<std::string> kept(precision.keep_float.begin(), precision.keep_float.end());
  std::set<std::string> unknown = kept;
  std::vector<Layer> layers = layers_in(program), chosen;
  if (precision.weight_bits == 4) choose_4_bit_layers(layers);
  for (Layer& layer : layers) {
    for (const Operation* op : layer.ops) unknown.erase(name_of(op));
    const bool is_kept =
        std::ranges::any_of(layer.ops, [&](const Operation* op) { return kept.contains(name_of(op)); });
    if (!is_kept && is_worth_quantizing(layer, precision)) chosen.push_back(std::move(layer));
  }
  if (!unknown.empty())
    fail("there is no layer {} to keep in float; compare lists the layers", quote(*unknown.begin()));
  return chosen;
}

/// 4 bits need short blocks. Otherwise the fastest: a block costs as much as 16 more weights, and the last is padded.
int64_t block_size_for(const Layer& layer) {
  if (layer.bits == 4) return 32;
  return std::ranges::min({32, 64, 128}, {}, [&](int64_t size) { return (layer.k() + size - 1) / size * (size + 16); });
}

/// `weights` are the levels, the scales, and any zero points.
Term multiply(const Operation& op, const Term& x, const Terms& weights, const Attributes& attributes) {
  const auto matmul = [&](const Term& rows) {
    return rows.widened().apply(kQuantizedMatmulOp, weights, attributes).cast(x.dtype());
  };
  if (!op.is(kConvOp) || op.attr(kLayoutAttr) == kChannelsLast) return matmul(x);
  Ints perm = iota(0, op.operand(1)->type().rank());
  std::rotate(perm.begin() + 1, perm.begin() + 2, perm.end());
  return matmul(x.transpose(perm)).transpose(inverse(perm));
}

Term look_up(const Operation& gather, const Term& ids, const Terms& weights, int64_t k) {
  const auto rows = [&](const Term& table) {
    return table.apply(kGatherOp, {ids}, {{kNegativeWrapsAttr, gather.attr(kNegativeWrapsAttr)}});
  };
  const Term blocks = dequantize(rows(weights[0]), rows(weights[1]).unsqueeze({-1}), 128);
  return blocks.flatten(-2).slice(-1, 0, k).cast(gather.result()->dtype());
}

void quantize_layer(Program& program, const Layer& layer, const Precision& precision) {
  const Tensor matrix = layer.matrix.load();
  if (!are_all_finite(matrix.dtype(), matrix.data(), matrix.size())) return;
  const auto [levels, scales, zeros] = quantize_blocks(matrix, layer.transposed, layer.bits, block_size_for(layer));
  Builder top(program.body().front());
  top.set_origin(layer.ops[0]->describe());
  Values constants = {constant(top, levels), constant(top, scales)};
  if (zeros.has_data()) constants.push_back(constant(top, zeros));
  const Attributes attributes = {{kBitsAttr, layer.bits}, {kInt8ActivationsAttr, precision.dtype == DType::I8}};
  for (Operation* op : layer.ops) {
    Rewriter b(*op);
    const Terms weights = terms_of(b, constants);
    b.replace(op->is(kGatherOp) ? look_up(*op, {b, op->operand(1)}, weights, layer.k())
                                : multiply(*op, {b, op->operand(0)}, weights, attributes));
  }
}

}  // namespace

void quantize_layers(Program& program, const Precision& precision) {
  // Each layer lets go of its float weights before the next is loaded.
  for (Layer& layer : chosen_layers(program, precision)) quantize_layer(program, std::exchange(layer, {}), precision);
}

Strings layers_to_quantize(const Program& program, const Precision& precision) {
  Strings names;
  for (const Layer& layer : chosen_layers(program, precision)) {
    const std::string name = name_of(layer.ops[0]);
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names;
}

}  // namespace pirogue::tensor
