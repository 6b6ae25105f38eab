// A task packs the keys and values of one head, and takes some of its queries a block at a time. The scores of a block
// stay in the cache, so memory grows with the length of a sequence and not with its square.

#include <cmath>

#include "dialects/tensor/ops.h"
#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/attention/head_views.h"
#include "kernels/llvm/attention/softmax_microkernel.h"
#include "kernels/llvm/gemm/gemm.h"
#include "support/magnitude.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

/// A block has a multiple of so many queries, which most values of MR divide.
constexpr int64_t kBlockStep = 24, kMaxBlockSteps = 4;
/// A run is interrupted only between tasks.
constexpr int64_t kMaxWorkPerTask = int64_t{1} << 31;
/// The weighted sum of the values is split into blocks of so many keys, which limits rounding.
constexpr int64_t kKeysPerBlock = 4096;
/// Subnormal weights would slow the GEMM that reads them. So the weights are multiplied by `kGain` and the result is
/// divided by it, unless a value is so large that this could overflow.
constexpr float kGain = 0x1p40, kMaxValueWithGain = 0x1p80;

enum Operand : uint8_t { kQueries, kKeys, kValues, kBias, kResult };

struct AttentionConfig {
  float scale;
  bool has_bias, drops_nan;
};

class Attention {
 public:
  /// `views` has one for each operand. Without a bias, that one has no axes.
  Attention(const AttentionConfig& config, std::vector<View> views, const CompiledMicrokernel& softmax)
      : config_(config),
        views_(std::move(views)),
        softmax_(softmax),
        heads_(views_[kResult].shape.begin(), views_[kResult].shape.end() - 2),
        keys_(views_[kValues].shape.rbegin()[1]),
        key_size_(views_[kQueries].shape.back()),
        // The scores of a block take a third of L1.
        block_(std::clamp<int64_t>(cpu_target().l1_bytes / 3 / sizeof(float) / keys_ / kBlockStep, 1, kMaxBlockSteps) *
               kBlockStep),
        qk_(keys_, Epilogue::none()),
        pv_(views_[kResult].shape.back(), Epilogue::none()) {
    for (View& view : views_) view.strides = view.strides_at(heads_.size() + 2);
    if (keys_ > kKeysPerBlock) accumulating_pv_.emplace(pv_.n(), Epilogue::adding());
  }

  Partition partition() const {
    const int64_t heads = element_count(heads_), queries = views_[kResult].shape.rbegin()[1];
    const int64_t work_per_query = keys_ * (key_size_ + pv_.n());
    return Partition({.batch = heads,
                      .rows = queries,
                      .tile_rows = block_,
                      .max_block_rows = kMaxWorkPerTask / work_per_query,
                      .work = heads * queries * work_per_query,
                      .packs_in_each_task = true});
  }

  /// The packed keys and values, the scores of a block, and a row of the bias.
  size_t scratch_bytes() const {
    return (qk_.padded_n() * key_size_ + (pv_.padded_n() + block_ + 1) * keys_) * sizeof(float);
  }

  void operator()(const Call& call, const Partition::Task& task) const {
    const int64_t head = task.item;
    auto* keys = static_cast<float*>(call.scratch);
    float *values = keys + qk_.padded_n() * key_size_, *scores = values + pv_.padded_n() * keys_,
          *uniform_bias = scores + block_ * keys_;
    pack_panels({matrix(call, kKeys, head), keys_, key_size_, stride(kKeys)}, true, qk_.nr(), keys);
    for_each_piece({0, keys_}, kKeysPerBlock, [&](int64_t, Range k) {
      pack_panels({matrix(call, kValues, head) + k.begin * stride(kValues), k.size(), pv_.n(), stride(kValues)}, false,
                  pv_.nr(), values + k.begin * pv_.padded_n());
    });
    const float gain = largest_magnitude(values, pv_.padded_n() * keys_) <= kMaxValueWithGain ? kGain : 1;
    const std::array factors = {config_.scale, gain, std::log(gain)};
    std::fill_n(uniform_bias, keys_, 0);
    const float *queries = matrix(call, kQueries, head), *bias = config_.has_bias ? matrix(call, kBias, head) : nullptr;
    float* result = static_cast<float*>(call.outputs[0]) + offset(kResult, head);

    for_each_piece(task.rows, block_, [&](int64_t, Range rows) {
      const int64_t m = rows.size();
      float* results = result + rows.begin * stride(kResult);
      multiply(qk_, {queries + rows.begin * stride(kQueries), m, key_size_, stride(kQueries)}, keys, scores, keys_);
      for (int64_t i = 0; i < m; ++i) {
        softmax(scores + i * keys_, bias_row(bias, rows.begin + i, uniform_bias), factors.data());
      }
      for_each_piece({0, keys_}, kKeysPerBlock, [&](int64_t block, Range k) {
        multiply(block == 0 ? pv_ : *accumulating_pv_, {scores + k.begin, m, k.size(), keys_},
                 values + k.begin * pv_.padded_n(), results, stride(kResult));
      });
      for (int64_t i = 0; i < m; ++i) multiply_in_place(results + i * stride(kResult), pv_.n(), 1 / gain);
    });
  }

 private:
  int64_t stride(Operand operand) const { return views_[operand].strides[heads_.size()]; }

  int64_t offset(Operand operand, int64_t head) const {
    int64_t sum = views_[operand].offset;
    for (size_t axis = heads_.size(); axis-- > 0; head /= heads_[axis]) {
      sum += head % heads_[axis] * views_[operand].strides[axis];
    }
    return sum;
  }
  const float* matrix(const Call& call, Operand operand, int64_t head) const {
    return static_cast<const float*>(call.inputs[views_[operand].input]) + offset(operand, head);
  }

  /// C is also the residual, for a GEMM that accumulates.
  static void multiply(const Gemm& gemm, const Matrix& a, const float* b, float* c, int64_t ldc) {
    gemm.multiply({.data = a.data, .m = a.rows, .segment_size = a.columns, .lda = a.stride}, b, gemm.panels(),
                  {reinterpret_cast<std::byte*>(c), {reinterpret_cast<std::byte*>(c)}}, ldc);
  }

  /// `uniform` holds zeros if there is no bias, and receives a bias that is broadcast along the keys.
  const float* bias_row(const float* bias, int64_t query, float* uniform) const {
    if (!bias) return uniform;
    const float* row = bias + query * stride(kBias);
    if (views_[kBias].strides.back() != 0) return row;
    std::fill_n(uniform, keys_, *row);
    return uniform;
  }

  void softmax(float* row, const float* bias, const float* factors) const {
    softmax_(SoftmaxBuffers{.row = row, .bias = bias, .factors = factors}, SoftmaxSizes{.count = keys_});
    if (config_.drops_nan && std::isnan(*row)) std::fill_n(row, keys_, 0);
  }

  AttentionConfig config_;
  std::vector<View> views_;
  const CompiledMicrokernel& softmax_;
  Shape heads_;
  int64_t keys_, key_size_, block_;
  /// Q · Kᵀ, and its softmax P times V.
  Gemm qk_, pv_;
  /// For each block of keys after the first.
  std::optional<Gemm> accumulating_pv_;
};

Kernel compile(const Site& site) {
  const Operation& op = **std::ranges::find(site.ops, tensor::kAttentionOp, &Operation::name);
  const AttentionConfig config = {.scale = static_cast<float>(op.attr(kScaleAttr)),
                                  .has_bias = op.operands().size() > kBias,
                                  .drops_nan = op.attr(kDropsNanAttr)};
  return [site, &op, config, softmax = CompiledMicrokernel(softmax_microkernel())](const Signature& s) -> Launch {
    std::vector<View> views;
    for (const Value* operand : op.operands()) views.push_back(view_of_operand(site, s, operand));
    views.resize(kResult);
    views.push_back(view_of_result(site, s, op));
    if (views[kValues].shape.rbegin()[1] == 0 || element_count(s.output_shape()) == 0) {
      return {[count = element_count(s.output_shape())](const Call& call) {
        std::fill_n(static_cast<float*>(call.outputs[0]), count, 0);
      }};
    }
    const Attention attention(config, std::move(views), softmax);
    return launch_tasks(attention.partition(), attention.scratch_bytes(), attention);
  };
}

Microkernels microkernels(const Site& /*site*/) {
  return {gemm_microkernel(register_tile_for(0), Epilogue::none()), softmax_microkernel()};
}

}  // namespace

const Algorithm kAttention = {.compile = compile, .microkernels = microkernels};

}  // namespace pirogue::jit
