// The gradient of `tensor.masked_attention`. As in the forward kernel, a task packs the keys and values of one head,
// and computes the scores of a block of queries at a time. The gradients of the keys and values are summed transposed,
// so that only the queries are ever transposed, and never the scores.

#include <cmath>
#include <numeric>

#include "dialects/tensor/masked_attention.h"
#include "dialects/tensor/tensor.h"
#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/attention/heads.h"
#include "kernels/llvm/attention/softmax_gradient_microkernel.h"
#include "kernels/llvm/gemm/gemm.h"
#include "support/magnitude.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

namespace masked = tensor::masked;

/// With so many heads for each thread, none needs to be split.
constexpr int64_t kEvenHeadsPerThread = 4;
/// Masked keys are skipped if no element exceeds this, so that their products are surely 0.
constexpr float kMaxElement = 1e9F;

bool is_moderate(const float* elements, int64_t count) { return largest_magnitude(elements, count) < kMaxElement; }

/// The queries of a block. Its three matrices of scores should stay in L2, but its rows are the K of two GEMMs.
int64_t block_for(const Heads& heads) {
  constexpr int64_t kMinSteps = 2;
  const int64_t fitting = cpu_target().l2_bytes / 2 / (3 * sizeof(float)) / heads.max_keys / kBlockStep;
  const int64_t most = std::clamp(fitting, kMinSteps, kMaxQueryBlock / kBlockStep) * kBlockStep;
  return round_up(divide_up(heads.queries, divide_up(heads.queries, most)), kBlockStep);
}

/// The results in the op's order.
enum Result : uint8_t { kOfQueries, kOfKeys, kOfValues };

class AttentionGradient {
 public:
  AttentionGradient(const Site& site, const Signature& s, const Operation& op)
      : heads_(site, s, op),
        result_(heads_.view_by_member(view_of_operand(site, s, op.operand(masked::kResult)))),
        log_sums_(view_of_operand(site, s, op.operand(masked::kLogSumExp)).input) {}

  size_t scratch_bytes() const { return (tasks_ * sum_floats() + workers_ * worker_floats()) * sizeof(float); }

  void operator()(const Call& call) const {
    auto* sums = static_cast<float*>(call.scratch);
    share_tasks(tasks_, workers_, [&](int64_t worker, int64_t task) {
      differentiate(call, task, sums + task * sum_floats(), sums + tasks_ * sum_floats() + worker * worker_floats());
      if (parts_ == 1) store_sums(call, task, sums + task * sum_floats());
    });
    if (parts_ == 1) return;
    share_tasks(heads_.count(), workers_,
                [&](int64_t /*worker*/, int64_t head) { store_sums(call, head, sums + head * parts_ * sum_floats()); });
  }

 private:
  /// A thread's memory, and a task's sums.
  struct Workspace {
    /// Panels of Kᵀ, Vᵀ and K.
    float *transposed_keys, *transposed_values, *keys;
    /// Of a block, by rows; either of them again as panels; and the block's rows of Q or dY, transposed.
    float *scores, *gradients, *panels, *transposed_rows;
    /// Transposed, as panels.
    float *of_keys, *of_values;
    bool are_keys_moderate;
  };

  int64_t sum_floats() const { return (width_ + value_width_) * padded_length_; }
  int64_t worker_floats() const {
    return sum_floats() + by_keys_.padded_n() * padded_length_ + 3 * block_ * ld_ +
           std::max(width_, value_width_) * kMaxQueryBlock;
  }

  /// Into how many tasks the queries of each head are split.
  int64_t parts() const {
    if (heads_.count() >= kEvenHeadsPerThread * threads_) return 1;
    return std::min(threads_ / std::gcd(threads_, heads_.count()), heads_.group * blocks_);
  }

  Workspace pack(const Head& head, float* sums, float* scratch) const {
    const auto take = [&](int64_t floats) { return std::exchange(scratch, scratch + floats); };
    Workspace w = {.transposed_keys = take(width_ * padded_length_),
                   .transposed_values = take(value_width_ * padded_length_),
                   .keys = take(by_keys_.padded_n() * padded_length_),
                   .scores = take(block_ * ld_),
                   .gradients = take(block_ * ld_),
                   .panels = take(block_ * ld_),
                   .transposed_rows = scratch,
                   .of_keys = sums,
                   .of_values = sums + width_ * padded_length_};
    const Matrix keys = {reinterpret_cast<const float*>(head.key(0)), length_, width_, heads_.keys.stride};
    const Matrix values = {reinterpret_cast<const float*>(head.value(0)), length_, value_width_, heads_.values.stride};
    pack_panels(keys, true, wide_.nr(), w.transposed_keys);
    pack_panels(values, true, wide_.nr(), w.transposed_values);
    pack_panels(keys, false, by_keys_.nr(), w.keys);
    w.are_keys_moderate = may_skip_ && is_moderate(w.transposed_keys, sum_floats());
    std::fill_n(sums, sum_floats(), 0);
    return w;
  }

  // The parts of a head take its blocks in turn, since under a causal mask the later ones have more keys.
  void differentiate(const Call& call, int64_t task, float* sums, float* scratch) const {
    const Head head(heads_, call, task / parts_);
    const Workspace w = pack(head, sums, scratch);
    for (int64_t i = task % parts_; i < heads_.group * blocks_; i += parts_) {
      poll_limits();
      const int64_t first = i % blocks_ * block_;
      differentiate_block(call, head, w, i / blocks_, {first, std::min(first + block_, heads_.queries)});
    }
  }

  /// The rows of one block, with what the microkernel needs of each.
  struct Block {
    Matrix queries, dy;
    const float* log_sums;
    std::array<float, kMaxQueryBlock> products;
  };

  Block block_of(const Call& call, const Head& head, int64_t member, Range queries) const {
    Block block = {
        .queries = {head.query(member, queries.begin), queries.size(), width_, head.row_stride(Heads::kQueries)},
        .dy = {head.result(member, queries.begin), queries.size(), value_width_, head.row_stride(Heads::kResult)},
        .log_sums = static_cast<const float*>(call.inputs[log_sums_]) + head.row_number(member, queries.begin)};
    const size_t axis = heads_.batch.size();
    const float* y = static_cast<const float*>(call.inputs[result_.input]) +
                     result_.offset_of(heads_.batch, head.index(), call) + member * result_.stride(axis, call);
    for (int64_t i = 0; i < queries.size(); ++i) {
      const float *row = y + (queries.begin + i) * result_.stride(axis + 1, call),
                  *dy = block.dy.data + i * block.dy.stride;
      float sum = 0;
#pragma omp simd reduction(+ : sum)
      for (int64_t column = 0; column < value_width_; ++column) sum += row[column] * dy[column];
      block.products[i] = sum;
    }
    return block;
  }

  /// The keys at which a weight or its gradient may not be 0, from the beginning of a panel.
  Range keys_for(const Head& head, const Workspace& w, const Block& block, int64_t member, Range queries) const {
    const Range all = {0, length_};
    if (!w.are_keys_moderate) return all;
    Range span = {length_, 0};
    for (int64_t i = 0; i < queries.size(); ++i) {
      const float* bias = head.bias(member, queries.begin + i);
      const Range seen = head.seen_by(queries.begin + i), kept = bias ? trim_masked(seen, bias) : seen;
      span = {std::min(span.begin, kept.begin), std::max(span.end, kept.end)};
      if (span.size() == length_) return all;
    }
    for (int64_t i = 0; i < queries.size(); ++i) {
      if (!is_moderate(block.queries.data + i * block.queries.stride, width_) ||
          !is_moderate(block.dy.data + i * block.dy.stride, value_width_) || !std::isfinite(block.products[i]) ||
          !(block.log_sums[i] > kUnmasked)) {
        return all;
      }
    }
    return {span.begin / wide_.nr() * wide_.nr(), span.end};
  }

  void differentiate_block(const Call& call, const Head& head, const Workspace& w, int64_t member,
                           Range queries) const {
    const Block block = block_of(call, head, member, queries);
    const Range keys = keys_for(head, w, block, member, queries);
    const Range panels = {keys.begin / wide_.nr(), divide_up(keys.end, wide_.nr())};
    const int64_t m = queries.size();
    const auto multiply = [&](const Matrix& rows, const float* transposed, float* to) {
      wide_.multiply({.data = rows.data, .m = m, .segment_size = rows.columns, .lda = rows.stride},
                     {transposed + keys.begin * rows.columns}, panels, {reinterpret_cast<std::byte*>(to)}, ld_);
    };
    multiply(block.queries, w.transposed_keys, w.scores);
    multiply(block.dy, w.transposed_values, w.gradients);

    std::array<SoftmaxGradientRow, kMaxQueryBlock> rows;
    for (int64_t i = 0; i < m; ++i) {
      const int64_t query = queries.begin + i;
      rows[i] = {.bias = head.bias_index(member, query, keys.begin),
                 .index = head.row_number(member, query) * length_ + keys.begin,
                 .end = std::min(head.seen_by(query).end, keys.end) - keys.begin};
    }
    float *weights = w.scores + keys.begin, *gradients = w.gradients + keys.begin;
    softmax_(SoftmaxGradientBuffers{weights, gradients, head.biases(), rows.data(), &heads_.scale, block.log_sums,
                                    block.products.data(), head.dropout()},
             SoftmaxGradientSizes{.rows = m, .columns = keys.size(), .ld = ld_});

    float* of_queries = static_cast<float*>(call.outputs[kOfQueries]) + head.row_number(member, queries.begin) * width_;
    by_keys_.multiply({.data = gradients, .m = m, .segment_size = keys.size(), .lda = ld_},
                      {.data = w.keys + keys.begin * by_keys_.nr(), .rows = length_}, by_keys_.panels(),
                      {reinterpret_cast<std::byte*>(of_queries)}, width_);
    add_product(block.queries, {gradients, m, keys.size(), ld_}, panels, w, w.of_keys);
    add_product(block.dy, {weights, m, keys.size(), ld_}, panels, w, w.of_values);
  }

  /// sums += aᵀ · b, where `b` has the columns of `panels`.
  void add_product(const Matrix& a, const Matrix& b, Range panels, const Workspace& w, float* sums) const {
    transpose(a, w.transposed_rows, kMaxQueryBlock);
    const int64_t nr = adding_.nr();
    pack_panels(b, false, nr, w.panels);
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      for_each_piece({0, a.columns}, kMaxBlockRows, [&](int64_t, Range rows) {
        auto* c = reinterpret_cast<std::byte*>(sums + (panel * a.columns + rows.begin) * nr);
        adding_.multiply({.data = w.transposed_rows + rows.begin * kMaxQueryBlock,
                          .m = rows.size(),
                          .segment_size = a.rows,
                          .lda = kMaxQueryBlock},
                         {w.panels + (panel - panels.begin) * a.rows * nr}, adding_.panels(), {c, {c}}, nr);
      });
    }
  }

  /// `sums` are those of the head's first part.
  void store_sums(const Call& call, int64_t head, float* sums) const {
    for (int64_t part = 1; part < parts_; ++part) add_in_place(sums, sums + part * sum_floats(), sum_floats());
    const auto store = [&](const float* from, int64_t width, Result result) {
      float* to = static_cast<float*>(call.outputs[result]) + head * length_ * width;
      for_each_piece({0, length_}, adding_.nr(), [&](int64_t, Range keys) {
        transpose({from + keys.begin * width, width, keys.size(), adding_.nr()}, to + keys.begin * width, width);
      });
    };
    store(sums, width_, kOfKeys);
    store(sums + width_ * padded_length_, value_width_, kOfValues);
  }

  /// Its view of the result is of that result's gradient.
  Heads heads_;
  View result_;
  /// An index into the site's inputs.
  size_t log_sums_;
  int64_t length_ = heads_.max_keys, width_ = heads_.keys.width, value_width_ = heads_.values.width;
  int64_t block_ = block_for(heads_), blocks_ = divide_up(heads_.queries, block_);
  RegisterTile tile_ = register_tile_for(length_);
  /// The keys, in whole panels.
  int64_t padded_length_ = round_up(length_, tile_.vectors* float_lanes());
  /// Of a block's scores. The extra line keeps its rows out of each other's cache sets.
  int64_t ld_ = padded_length_ + int64_t{kCacheLine / sizeof(float)};
  /// With a column for each key; adding to one panel of those; and with a row of B for each key.
  Gemm wide_{padded_length_, tile_, Epilogue::none()}, adding_{wide_.nr(), tile_, Epilogue::adding()},
      by_keys_{width_, Epilogue::none()};
  CompiledMicrokernel softmax_{softmax_gradient_microkernel(heads_.softmax)};
  bool may_skip_ = (heads_.is_causal || heads_.softmax.bias == SoftmaxConfig::Bias::PerKey) &&
                   kMaxElement * kMaxElement * static_cast<float>(width_) * std::abs(heads_.scale) < kMaxScore;
  int64_t threads_ = threads_for(heads_.count() * heads_.group * heads_.queries * sum_floats());
  int64_t parts_ = parts(), tasks_ = heads_.count() * parts_, workers_ = std::min(threads_, tasks_);
};

const Operation& gradient_in(const Site& site) { return *site.ops.back(); }

Kernel compile(const Site& site) {
  return [site](const Signature& s) -> Launch {
    const auto is_empty = [&](Result result) { return element_count(s.output_shape(result)) == 0; };
    if (is_empty(kOfQueries) || is_empty(kOfKeys)) return zero_outputs(s);
    const AttentionGradient gradient(site, s, gradient_in(site));
    return {.run = gradient, .scratch_bytes = gradient.scratch_bytes()};
  };
}

Microkernels microkernels(const Site& site) {
  Microkernels all = gemm_microkernels(Dim::unknown(), Epilogue::adding());
  all.push_back(epilogue_microkernel(Epilogue::none()));
  for (const SoftmaxConfig& config : possible_softmaxes(gradient_in(site))) {
    all.push_back(softmax_gradient_microkernel(config));
  }
  return all;
}

}  // namespace

const Algorithm kAttentionGradient = {.compile = compile, .microkernels = microkernels};

}  // namespace pirogue::jit
