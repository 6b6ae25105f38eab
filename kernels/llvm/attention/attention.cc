#include "dialects/tensor/attention.h"

#include "kernels/declined.h"
#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/attention/cache_microkernels.h"
#include "kernels/llvm/gemm/gemm.h"

namespace pirogue::jit {
namespace {

/// Packing a head's keys and values is not repaid by so few queries, nor by a few more if the keys are many more.
constexpr int64_t kFewQueries = 4, kMaxDirectQueries = 32, kKeysPerQuery = 8;

const Operation& attention_in(const Site& site) {
  return **std::ranges::find_if(
      site.ops, [](const Operation* op) { return op->is(tensor::kAttentionOp) || op->is(tensor::kMaskedAttentionOp); });
}

Kernel compile(const Site& site) {
  return [site](const Signature& s) -> Launch {
    const Heads heads(site, s, attention_in(site));
    if (heads.max_keys == 0) return zero_outputs(s);
    const bool has_few_queries =
        heads.queries == 1 ||
        heads.group * heads.queries <= std::clamp(heads.max_keys / kKeysPerQuery, kFewQueries, kMaxDirectQueries);
    try {
      return has_few_queries && !heads.is_masked ? prepare_direct_attention(heads) : prepare_packed_attention(heads);
    } catch (const Declined&) {
      // A compiled file has no GEMVs for heads whose size the types leave open.
      return prepare_packed_attention(heads);
    }
  };
}

/// The distances between rows that a view of heads of `width` may have: that, or the size of some last axes of the
/// input that it is cut from.
Ints likely_strides(const Site& site, const Value* operand, int64_t width) {
  Ints strides = {width};
  while (std::ranges::count(site.ops, operand->producer()) > 0) operand = operand->producer()->operand(0);
  Dim size = 1;
  for (int64_t axis = operand->type().rank(); axis-- > std::max<int64_t>(operand->type().rank() - 2, 1);) {
    size = size * operand->type().dim(axis);
    if (size.is_constant()) strides.push_back(size.value());
  }
  return strides;
}

Microkernels microkernels(const Site& site) {
  const Operation& op = attention_in(site);
  Microkernels all = gemm_microkernels(Dim::unknown(), Epilogue::none());
  for (const SoftmaxConfig& config : possible_softmaxes(op)) all.push_back(softmax_microkernel(config));
  if (op.is(tensor::kMaskedAttentionOp)) return all;
  for (const Heads::Operand operand : {Heads::kKeys, Heads::kValues}) {
    const Type& type = op.operand(operand)->type();
    if (!type.dim(-1).is_constant()) continue;
    for (const int64_t stride : likely_strides(site, op.operand(operand), type.dim(-1).value())) {
      const CacheRows rows = {type.dtype(), type.dim(-1).value(), stride};
      all.push_back(operand == Heads::kKeys ? scores_microkernel(rows) : weighted_sum_microkernel(rows));
    }
  }
  return all;
}

}  // namespace

const Algorithm kAttention = {.compile = compile, .microkernels = microkernels};

}  // namespace pirogue::jit
