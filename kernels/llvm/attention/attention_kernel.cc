// A task packs the keys and values of one head, and takes some of its queries a block at a time. The scores of a block
// stay in the cache, so memory grows with the length of a sequence and not with its square.

#include <cmath>

#include "dialects/tensor/ops.h"
#include "kernels/llvm/attention/head_views.h"
#include "kernels/llvm/attention/softmax_generator.h"
#include "kernels/llvm/gemm/packing.h"
#include "kernels/llvm/gemm/products.h"
#include "kernels/loop_nest.h"
#include "support/magnitude.h"

namespace pirogue::jit {
namespace {

/// A block has a multiple of so many rows, which most tiles divide.
constexpr int64_t kBlockStep = 24, kMaxBlockSteps = 4, kBlockFloats = 4 << 10;
constexpr int64_t kWorkPerThread = 1 << 17, kTasksPerThread = 4;
/// A run is interrupted only between tasks.
constexpr int64_t kMaxWorkPerTask = int64_t{1} << 31;
/// The weighted sum of the values is taken in pieces of so many keys.
constexpr int64_t kKeysInPiece = 4096;
/// Subnormal weights would slow the product that reads them. So the weights are multiplied by `kGain` and the result
/// is divided by it, unless a value is so large that this could overflow.
constexpr float kGain = 0x1p40, kMaxValueWithGain = 0x1p80;

enum Side : uint8_t { kQueries, kKeys, kValues, kBias, kResult };

class Attention {
 public:
  /// `views` has one for each side. Without a bias, that one has no axes.
  Attention(const Operation& op, std::vector<View> views, const Code& softmax)
      : views_(std::move(views)),
        has_bias_(op.operands().size() > kBias),
        drops_nan_(op.attr(kDropsNanAttr)),
        scale_(static_cast<float>(op.attr(kScaleAttr))),
        softmax_(reinterpret_cast<SoftmaxFunction>(softmax.entry)),
        queries_(views_[kResult].shape.rbegin()[1]),
        keys_(views_[kValues].shape.rbegin()[1]),
        depth_(views_[kQueries].shape.back()),
        width_(views_[kResult].shape.back()),
        block_(std::clamp<int64_t>(kBlockFloats / keys_ / kBlockStep, 1, kMaxBlockSteps) * kBlockStep),
        score_(keys_, Epilogue::none()),
        mix_(width_, Epilogue::none()),
        heads_(views_[kResult].shape.begin(), views_[kResult].shape.end() - 2) {
    for (View& view : views_) view.strides = view.strides_at(heads_.size() + 2);
    const int64_t heads = element_count(heads_);
    const int64_t work = queries_ * keys_ * (depth_ + width_);
    workers_ = workers_for(heads * work, kWorkPerThread);
    if (workers_ > 1) parts_ = (kTasksPerThread * workers_ + heads - 1) / heads;
    parts_ = std::min(std::max(parts_, work / kMaxWorkPerTask), blocks());
    if (keys_ > kKeysInPiece) mix_more_.emplace(width_, Epilogue::adding());
  }

  size_t scratch_bytes() const { return workers_ * worker_floats() * sizeof(float); }

  void operator()(const Call& call) const {
    share_tasks(element_count(heads_) * parts_, workers_, [&](int64_t worker, int64_t task) {
      const int64_t part = task % parts_;
      attend(call, task / parts_, {blocks() * part / parts_, blocks() * (part + 1) / parts_},
             static_cast<float*>(call.scratch) + worker * worker_floats());
    });
  }

 private:
  int64_t blocks() const { return (queries_ + block_ - 1) / block_; }
  int64_t row_step(Side side) const { return views_[side].strides[heads_.size()]; }
  int64_t worker_floats() const {
    const int64_t count = score_.padded_columns() * depth_ + (mix_.padded_columns() + block_ + 1) * keys_;
    return static_cast<int64_t>(whole_cache_lines(count * sizeof(float)) / sizeof(float));
  }

  int64_t offset(Side side, int64_t head) const {
    int64_t sum = views_[side].offset;
    for (size_t axis = heads_.size(); axis-- > 0; head /= heads_[axis]) {
      sum += head % heads_[axis] * views_[side].strides[axis];
    }
    return sum;
  }
  const float* matrix(const Call& call, Side side, int64_t head) const {
    return static_cast<const float*>(call.inputs[views_[side].input]) + offset(side, head);
  }

  /// A tile that is not full reads its last row again.
  static void multiply(const Gemm& by, const Patch& left, const float* packed, float* to, int64_t to_step) {
    std::array<int64_t, kMaxBlockSteps * kBlockStep + kMaxTileRows> rows, places;
    const int64_t spacing = to_step / by.columns();
    for (int64_t i = 0; i < left.rows + kMaxTileRows; ++i) {
      rows[i] = std::min(i, left.rows - 1) * left.step;
      places[i] = i * spacing;
    }
    by({left.first, rows.data(), left.rows, &kOneSegment, 1, left.columns, places.data()}, packed,
       {0, by.panel_count()}, {reinterpret_cast<std::byte*>(to), {reinterpret_cast<std::byte*>(to)}});
  }

  /// `room` holds a row that is the same all along.
  const float* bias_of(const float* matrix, int64_t query, float* room) const {
    if (!matrix) return room;
    const float* row = matrix + query * row_step(kBias);
    if (views_[kBias].strides.back() != 0) return row;
    std::fill_n(room, keys_, *row);
    return room;
  }

  void attend(const Call& call, int64_t head, Range blocks, float* scratch) const {
    float *keys = scratch, *values = keys + score_.padded_columns() * depth_,
          *scores = values + mix_.padded_columns() * keys_;
    float* even_bias = scores + block_ * keys_;
    pack_transposed_panels({matrix(call, kKeys, head), keys_, depth_, row_step(kKeys)}, score_.panel_width(), keys);
    for_each_part({0, keys_}, kKeysInPiece, [&](int64_t, Range piece) {
      pack_panels(
          {matrix(call, kValues, head) + piece.begin * row_step(kValues), piece.size(), width_, row_step(kValues)},
          mix_.panel_width(), values + piece.begin * mix_.padded_columns());
    });
    const float gain = largest_magnitude(values, mix_.padded_columns() * keys_) <= kMaxValueWithGain ? kGain : 1;
    const float log_of_gain = std::log(gain);
    std::fill_n(even_bias, keys_, 0);
    const float *queries = matrix(call, kQueries, head), *bias = has_bias_ ? matrix(call, kBias, head) : nullptr;
    float* result = static_cast<float*>(call.outputs[0]) + offset(kResult, head);

    for (int64_t first = blocks.begin * block_; first < blocks.end * block_; first += block_) {
      const int64_t count = std::min(block_, queries_ - first);
      multiply(score_, {queries + first * row_step(kQueries), count, depth_, row_step(kQueries)}, keys, scores, keys_);
      for (int64_t i = 0; i < count; ++i) {
        const float sum =
            softmax_(scores + i * keys_, bias_of(bias, first + i, even_bias), keys_, scale_, gain, log_of_gain);
        if (drops_nan_ && std::isnan(sum)) std::fill_n(scores + i * keys_, keys_, 0);
      }
      for_each_part({0, keys_}, kKeysInPiece, [&](int64_t number, Range piece) {
        multiply(number == 0 ? mix_ : *mix_more_, {scores + piece.begin, count, piece.size(), keys_},
                 values + piece.begin * mix_.padded_columns(), result + first * row_step(kResult), row_step(kResult));
      });
      for (int64_t i = first; i < first + count; ++i) {
        multiply_in_place(result + i * row_step(kResult), width_, 1 / gain);
      }
    }
  }

  std::vector<View> views_;
  bool has_bias_, drops_nan_;
  float scale_;
  SoftmaxFunction softmax_;
  int64_t queries_, keys_, depth_, width_, block_;
  Gemm score_, mix_;
  /// For the pieces after the first.
  std::optional<Gemm> mix_more_;
  Shape heads_;
  int64_t workers_ = 1, parts_ = 1;
};

Kernel compile_attention(const Site& site) {
  const Operation& op = **std::ranges::find(site.ops, tensor::kAttentionOp, &Operation::name);
  return [site, &op, softmax = compile("softmax", generate_softmax)](const Signature& s) -> Launch {
    std::vector<View> views;
    for (const Value* operand : op.operands()) views.push_back(view_of_operand(site, s, operand));
    views.resize(kResult);
    views.push_back(view_of_result(site, s, op));
    if (views[kValues].shape.rbegin()[1] == 0 || element_count(s.output_shape()) == 0) {
      return {[count = element_count(s.output_shape())](const Call& call) {
        std::fill_n(static_cast<float*>(call.outputs[0]), count, 0);
      }};
    }
    Attention kernel(op, std::move(views), *softmax);
    const size_t scratch_bytes = kernel.scratch_bytes();
    return {std::move(kernel), scratch_bytes};
  };
}

std::vector<Operation*> claim(Operation& op) {
  return op.result()->type().has_rank() ? claim_with_views(op) : std::vector<Operation*>();
}

}  // namespace

KernelDef attention_kernel() {
  return {.op = tensor::kAttentionOp, .dtypes = {DType::F32}, .compile = compile_attention, .claim = claim};
}

}  // namespace pirogue::jit
