#include "kernels/llvm/attention/heads.h"

#include <bit>
#include <cmath>
#include <utility>

#include "dialects/tensor/attention.h"
#include "dialects/tensor/masked_attention.h"
#include "dialects/tensor/tensor.h"
#include "support/magnitude.h"

namespace pirogue::jit {
namespace {

constexpr auto kGain = static_cast<float>(int64_t{1} << kGainBits);

/// Splits the last axis of the batch into heads and their groups. The keys and values have only the heads.
void split_group(View& view, size_t axis, int64_t group, bool is_per_member) {
  for (Ints* steps : {&view.strides, &view.pitches}) {
    const int64_t step = (*steps)[axis];
    steps->insert(steps->begin() + static_cast<ptrdiff_t>(axis) + 1, is_per_member ? step : 0);
    if (is_per_member) (*steps)[axis] *= group;
  }
}

const Value* bias_of(const Operation& op) {
  return op.is(tensor::kAttentionOp) ? tensor::attention_bias(op) : tensor::masked::bias_of(op);
}

std::optional<size_t> index_in(const Values& values, const Value* value) {
  const auto found = std::ranges::find(values, value);
  return found == values.end() ? std::nullopt : std::optional<size_t>(found - values.begin());
}

}  // namespace

Range trim_masked(Range keys, const float* bias) {
  const auto is_masked = [](float x) { return x <= kMasked; };
  const float *first = std::find_if_not(bias + keys.begin, bias + keys.end, is_masked),
              *end = std::find_if_not(std::reverse_iterator(bias + keys.end), std::reverse_iterator(first), is_masked)
                         .base();
  return first < end && *first > kUnmasked ? Range{first - bias, end - bias} : keys;
}

std::vector<SoftmaxConfig> possible_softmaxes(const Operation& op) {
  using enum SoftmaxConfig::Bias;
  const bool is_masked = !op.is(tensor::kAttentionOp);
  std::vector<SoftmaxConfig> all;
  for (const auto bias : bias_of(op) ? std::vector{PerKey, Uniform} : std::vector{None}) {
    all.push_back({.bias = bias,
                   .bias_fills = !is_masked && op.attr(kBiasFillsAttr),
                   .drops = is_masked && tensor::masked::seed_of(op)});
  }
  return all;
}

Launch zero_outputs(const Signature& s) {
  Ints counts;
  for (size_t i = 0; i < s.outputs.size(); ++i) counts.push_back(element_count(s.output_shape(i)));
  return {[counts](const Call& call) {
    for (size_t i = 0; i < counts.size(); ++i) std::fill_n(static_cast<float*>(call.outputs[i]), counts[i], 0);
  }};
}

Ints growing_axes_of_attention(const Site& site) {
  const auto attention = std::ranges::find(site.ops, tensor::kAttentionOp, &Operation::name);
  const Operation& op = **attention;
  const Value* bias = tensor::attention_bias(op);
  Ints axes(site.inputs.size(), -1);
  const bool may_grow = trace_axis(site, op.operand(Heads::kKeys), -2, axes) &&
                        trace_axis(site, op.operand(Heads::kValues), -2, axes) &&
                        (!bias || trace_axis(site, bias, -1, axes));
  return may_grow ? axes : Ints();
}

Heads::Heads(const Site& site, const Signature& s, const Operation& op)
    : has_bias(bias_of(op)),
      is_masked(!op.is(tensor::kAttentionOp)),
      is_gradient(op.is(tensor::kMaskedAttentionGradientOp)),
      softmax(possible_softmaxes(op)[0]) {
  if (is_masked) {
    const auto [chance, factor] = tensor::masked::dropout_of(op);
    scale = static_cast<float>(tensor::constant_number(op.operand(tensor::masked::kScale)).value());
    is_causal = op.attr(kCausalAttr);
    seed = index_in(site.inputs, tensor::masked::seed_of(op));
    if (!is_gradient) log_sums = index_in(site.outputs, op.result(1));
    dropout_rates = {static_cast<float>(chance), static_cast<float>(factor)};
  } else {
    scale = static_cast<float>(op.attr(kScaleAttr));
    has_ranges = tensor::attention_ranges(op);
    drops_nan = op.attr(kDropsNanAttr);
    group = op.attr(kGroupsAttr);
  }
  const Ints growing = is_masked ? Ints() : growing_axes_of_attention(site);
  const std::array<const Value*, kResult> operands = {op.operand(kQueries), op.operand(kKeys), op.operand(kValues),
                                                      bias_of(op), has_ranges ? tensor::attention_ranges(op) : nullptr};
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i]) views[i] = view_of_operand(site, s, operands[i], growing);
  }
  views[kResult] =
      is_gradient ? view_of_operand(site, s, op.operand(tensor::masked::kResultGradient)) : view_of_result(site, s, op);
  const size_t rank = std::max<size_t>(views[kResult].shape.size(), 3), head_axis = rank - 3;
  for (View& view : views) view = view.broadcast(rank);

  const Shape& result = views[kResult].shape;
  batch.assign(result.begin(), result.end() - 2);
  queries = result[rank - 2];
  const int64_t length = views[kValues].shape[rank - 2];
  max_keys =
      growing.empty() || length == 0 ? length : static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)));
  const auto rows_of = [&](Operand operand) {
    return CacheRows{operands[operand]->dtype(), views[operand].shape.back(), views[operand].strides[rank - 2]};
  };
  keys = rows_of(kKeys);
  values = rows_of(kValues);

  if (has_bias && views[kBias].shape.back() == 1) softmax.bias = SoftmaxConfig::Bias::Uniform;

  // Multi-query attention is often written as a broadcast.
  const auto is_shared = [&](Operand operand) { return views[operand].shape[head_axis] == 1; };
  if (is_shared(kKeys) && is_shared(kValues) && is_shared(kRanges)) group = batch.back();
  batch.back() /= std::max<int64_t>(group, 1);
  for (size_t i = 0; i < views.size(); ++i) split_group(views[i], head_axis, group, i != kKeys && i != kValues);
}

View Heads::view_by_member(const View& view) const {
  View split = view.broadcast(batch.size() + 2);
  split_group(split, batch.size() - 1, group, true);
  return split;
}

Head::Head(const Heads& heads, const Call& call, int64_t index) : heads_(heads), index_(index) {
  const auto start = [&](Heads::Operand operand, size_t element_size) {
    const View& view = heads.views[operand];
    const size_t axis = heads.batch.size();
    strides_[operand] = {view.stride(axis, call), view.stride(axis + 1, call)};
    void* data = operand == Heads::kResult && !heads.is_gradient ? call.outputs[view.input]
                                                                 : const_cast<void*>(call.inputs[view.input]);
    return static_cast<std::byte*>(data) + view.offset_of(heads.batch, index, call) * element_size;
  };
  queries_ = reinterpret_cast<const float*>(start(Heads::kQueries, sizeof(float)));
  keys_ = start(Heads::kKeys, size_of(heads.keys.dtype));
  values_ = start(Heads::kValues, size_of(heads.values.dtype));
  bias_ = heads.has_bias ? reinterpret_cast<const float*>(start(Heads::kBias, sizeof(float))) : nullptr;
  ranges_ = heads.has_ranges ? reinterpret_cast<const int64_t*>(start(Heads::kRanges, sizeof(int64_t))) : nullptr;
  result_ = reinterpret_cast<float*>(start(Heads::kResult, sizeof(float)));
  seed_ = heads.seed ? static_cast<const int64_t*>(call.inputs[*heads.seed]) : nullptr;
  log_sums_ = heads.log_sums ? static_cast<float*>(call.outputs[*heads.log_sums]) : nullptr;
  length_ = call.extents.empty() ? heads.max_keys : call.extents[heads.views[Heads::kValues].input].length;

  seen_ = {ranges_ ? length_ : 0, ranges_ ? 0 : length_};
  for (int64_t query = 0; ranges_ && query < heads.queries; ++query) {
    const int64_t* range = ranges_ + at(Heads::kRanges, 0, query);
    seen_ = {std::clamp<int64_t>(range[0], 0, seen_.begin), std::clamp(range[1], seen_.end, length_)};
  }
  seen_.end = std::max(seen_.begin, seen_.end);
}

Range Head::seen_by(int64_t query) const {
  if (!ranges_) return {0, heads_.is_causal ? std::min(query + 1, length_) : length_};
  const int64_t* range = ranges_ + at(Heads::kRanges, 0, query);
  const int64_t begin = std::clamp(range[0], seen_.begin, seen_.end);
  return {begin, std::clamp(range[1], begin, seen_.end)};
}

const float* Head::bias(int64_t member, int64_t query) const {
  return heads_.softmax.bias == SoftmaxConfig::Bias::PerKey ? bias_ + at(Heads::kBias, member, query) : nullptr;
}

int64_t Head::bias_index(int64_t member, int64_t query, int64_t key) const {
  return bias_ ? at(Heads::kBias, member, query) + (heads_.softmax.bias == SoftmaxConfig::Bias::PerKey ? key : 0) : 0;
}

void Head::softmax(const CompiledMicrokernel& microkernel, int64_t member, Range queries, const Scores& scores,
                   bool normalizes, float* factors) const {
  std::array<SoftmaxRow, kMaxQueryBlock> rows;
  for (int64_t i = 0; i < queries.size(); ++i) {
    const Range kept = scores.kept[i];
    const int64_t skipped = kept.size() > 0 ? kept.begin - scores.span.begin : 0;
    float* row = scores.data + i * scores.ld;
    std::fill_n(row, skipped, 0);
    std::fill(row + skipped + kept.size(), row + scores.span.size(), 0);
    rows[i] = {.scores = i * scores.ld + skipped,
               .bias = bias_index(member, queries.begin + i, kept.begin),
               .count = kept.size(),
               .index = row_number(member, queries.begin + i) * length_ + kept.begin};
  }
  std::array<float, kMaxQueryBlock> maxima;
  microkernel(SoftmaxBuffers{scores.data, bias_, rows.data(), &heads_.scale, factors, maxima.data(), dropout()},
              SoftmaxSizes{queries.size()});
  for (int64_t i = 0; i < queries.size(); ++i) {
    float* weights = scores.data + rows[i].scores;
    if (heads_.is_masked && factors[i] == 0) factors[i] = kGain;
    if (log_sums_) log_sums_[row_number(member, queries.begin + i)] = maxima[i] + std::log(factors[i] / kGain);
    // The sum is NaN if a weight is, and 0 if there is none.
    factors[i] = factors[i] > 0 ? 1 / factors[i] : NAN;
    if (std::isnan(factors[i]) && heads_.drops_nan) {
      std::fill_n(weights, rows[i].count, 0);
      factors[i] = 1;
    } else if (normalizes && !std::isnan(factors[i])) {
      multiply_in_place(weights, rows[i].count, std::exchange(factors[i], 1));
    }
  }
}

}  // namespace pirogue::jit
