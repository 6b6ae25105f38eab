#include "dialects/tensor/gradient.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/plain_forms.h"
#include "translator/onnx/write/rules.h"

namespace pirogue::onnx {
namespace {

using tensor::Term;
using tensor::Terms;

Terms update_slice(const Legalizing& c) {
  const Term targets = tensor::updated_part(c.op, flat_places(c[0]));
  return {c[0].flatten()
              .scatter(Reduction::Set, targets.flatten(), c[1].broadcast({targets.shape()}).flatten())
              .reshape({c[0].shape()})};
}

bool has_rank(const Term& x, int64_t rank) { return x.type().has_rank() && x.rank() == rank; }

// A loop over the updates, for a reduction that the opset lacks.
Term one_by_one(Reduction kind, const Term& x, const Term& indices, const Term& updates) {
  return repeat(indices.size(0), {x}, [&](const Term& i, const Terms& state) {
    const Term target = indices.slice(0, i, i + 1), old = state[0].gather(target, 1),
               given = updates.slice(1, i, i + 1);
    const Term next = Term::build(tensor::combiner_of(kind), {old, given});
    return Terms{state[0].scatter(Reduction::Set, target, next, 1)};
  })[0];
}

Terms scatter(const Legalizing& c) {
  const Reduction kind = c.attr(kKindAttr);
  const int64_t axis = c.attr(kAxisAttr);
  const bool has_kind = c.opset >= (kind == Reduction::Set                              ? 0
                                    : kind == Reduction::Sum || kind == Reduction::Prod ? 16
                                                                                        : 18);
  if (has_kind && axis == 1 && has_rank(c[0], 3) && has_rank(c[1], 1)) return {};
  const auto [outer, inner] = counts_around(c[0], axis);
  const Term shape = c[0].shape(), x = c[0].reshape({outer, c[0].size(axis), inner}), indices = c[1].flatten();
  const Term targets =
      shape.list({shape.slice(0, 0, axis), c[1].shape(), shape.from(0, axis == -1 ? int64_t{kMaxRank} : axis + 1)});
  const Term updates = c[2].broadcast({targets}).reshape({outer, indices.size(0), inner});
  return {(has_kind ? x.scatter(kind, indices, updates, 1) : one_by_one(kind, x, indices, updates)).reshape({shape})};
}

Terms one_hot(const Legalizing& c) {
  return {(c[0].cast(DType::I64).unsqueeze({-1}) == c[0].iota(c[1])).cast(c.attr(kDtypeAttr))};
}

// Gauss-Jordan elimination with partial pivoting, on all the matrices at once.
Terms inverse(const Legalizing& c) {
  const Term size = c[0].size(-1),
             matrices = c[0].cast(DType::F64).reshape({count_of(c[0]) / max(size * size, 1), size, size});
  const Term rows = matrices.places(1).unsqueeze({1});
  const Term identity = matrices.like(rows == matrices.places(1)).broadcast({matrices.shape()});
  const Term solved = repeat(size, {tensor::concat({matrices, identity}, 2)}, [&](const Term& k, const Terms& state) {
    const Term all = state[0], sizes = select(rows >= k, abs(all.slice(2, k, k + 1)), -1);
    const Term is_pivot = rows == sizes.apply(tensor::kArgReduceOp, {}, {{kKindAttr, Reduction::Max}, {kAxisAttr, 1}});
    const Term pivot_row = select(is_pivot, all, 0).reduce(Reduction::Sum, {1}),
               scaled = pivot_row / pivot_row.slice(2, k, k + 1);
    const Term swapped = select(is_pivot, all.slice(1, k, k + 1), all);
    return Terms{select(rows == k, scaled, swapped - swapped.slice(2, k, k + 1) * scaled)};
  })[0];
  return {c[0].like(solved.from(2, size)).reshape({c[0].shape()})};
}

}  // namespace

Legalizations indexing_legalizations() {
  return {{tensor::kUpdateSliceOp, update_slice},
          {tensor::kScatterOp, scatter},
          {tensor::kOneHotOp, one_hot},
          {tensor::kInverseOp, inverse}};
}

}  // namespace pirogue::onnx
