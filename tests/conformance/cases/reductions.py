"""Reductions, scans, sorting, searching and linear algebra."""

import numpy as np
import paddle as P

from .case import Case, legacy, op
from .inputs import NONE, Input, N, f32, f64, flags, i32, i64, positive, weight

REDUCTIONS = (P.sum, P.prod, P.max, P.min, P.amax, P.amin)
ORDERS = (0, 1, 2, 3, 0.5, -1, np.inf, -np.inf)
TIES, NANS = i64.within(0, 3), f32.holding([[1, np.nan, 3, -np.inf], [2, 0, np.inf, -1], [np.nan, 5, 4, 6]])


def einsum(equation: str, *inputs: Input) -> Case:
    return op(lambda *tensors: P.einsum(equation, *tensors), *inputs)


CASES = {
    "negative_axes": op(lambda x: [f(x, [-1, 0]) for f in (*REDUCTIONS, P.mean, P.logsumexp)], f64(N, 3, 4)),
    "i32_keepdim": op(lambda x: [f(x, 1, keepdim=True) for f in REDUCTIONS], i32(N, 3, 2)),
    "all_axes_keepdim": op(lambda x: [f(x, keepdim=True) for f in (*REDUCTIONS, P.mean, P.logsumexp)], f32(N, 2)),
    "of_0d": op(lambda x: [[f(x), f(x, -1)] for f in (*REDUCTIONS, P.mean, P.logsumexp, P.argmax)], f32()),
    "of_nothing": op(lambda x: [f(x, 0) for f in (P.sum, P.prod, P.mean)], f32(NONE, 3)).only(3),
    "beside_nothing": op(lambda x: [f(x, 1) for f in (*REDUCTIONS, P.mean, P.argmax)], f32(NONE, 3)).only(3),
    "of_nans": op(lambda x: [f(x, 1) for f in (P.sum, P.prod, P.mean, P.nansum, P.nanmean)], NANS),
    "sum_dtypes": op(lambda x, i: [x.sum(0, "float64"), x.sum(1, "int64"), i.sum(dtype="int32")], f32(N, 3), i32(5)),
    "mean_integers": op(lambda x, b: [x.mean(1), x.mean(), b.mean()], i64(N, 4), flags(5)).only(3),
    "tensor_axes": op(
        lambda x, a: [P.sum(x, a), P.max(x, a, True), P.prod(x, a)], f32(2, 3, 4), i64.holding([0, 2], [1, 0])
    ),
    "all_any": op(lambda x: [x.all([0, 2]), x.any(-1, True), x.all(), x.any()], flags(N, 3, 2)),
    "moments": op(lambda x: [P.var(x, 1), P.std(x, [0, 2], False, True), P.count_nonzero(x > 0, 1)], f32(N, 3, 4)),
    "logsumexp_extremes": op(lambda x: P.logsumexp(x, 1), f32.holding([[1000, 999], [-1000, -np.inf], [0, -200]])),
    "arg_ties": op(lambda x: [P.argmax(x, 0), P.argmin(x, -1, True), P.argmax(x, keepdim=True)], TIES(N, 4, 5)),
    "arg_tensor_axis": op(lambda x, a: P.argmin(x, a, dtype="int32"), f64(3, 4), i64.holding([0], [-1])),
    "norm_orders": op(lambda x: [P.norm(x, p, 1, True) for p in ORDERS], f64(N, 5, 2)),
    "norm_matrices": op(lambda x: [P.norm(x, p, [0, 2]) for p in ("fro", 1, np.inf)] + [P.norm(x)], f32(N, 5, 2)),
    "renorm": op(lambda x, y: [P.renorm(x, 3.0, -2, 1.5), P.renorm(y, 1.0, 0, 0.5)], f32(N, 5, 2), f64(7)),
    "dist_orders": op(lambda x, y: [P.dist(x, y, p) for p in ORDERS], f32(N, 1), f32(4)),
    "cumsum": op(lambda x, i: [x.cumsum(-2), x.cumsum(0, "float64"), i.cumsum(1), i.cumsum()], f32(N, 3), i32(N, 3)),
    "cumsum_0d_and_empty": op(lambda x, y: [x.cumsum(), x.cumsum(0), y.cumsum(1)], f32(), f32(NONE, 3)),
    "cumsum_reverse": op(lambda x: legacy("cumsum", {"X": x}, axis=0, exclusive=True, reverse=True), f32(N, 3)).only(2),
    "cumprod": op(lambda x, i: [P.cumprod(x, -1), P.cumprod(i, 0)], f64(N, 4), i32(3, 2)),
    "sort_axes": op(lambda x: [P.sort(x, 0), P.argsort(x, 1), P.sort(x, -1, True)], f64(N, 4, 3)),
    "sort_ties": op(lambda x: [P.argsort(x), P.argsort(x, descending=True), P.topk(x, 3)[0]], TIES(N, 7)),
    "sort_nans": op(
        lambda x: [P.argsort(x), P.argsort(x, descending=True), P.topk(x, 2), P.topk(x, 2, 1, False)], NANS
    ),
    "sort_0d": op(lambda x: [P.sort(x), P.argsort(x), P.topk(x, 1), P.kthvalue(x, 1)], f32()),
    "topk_first_axis": op(lambda x: [P.topk(x, 2, 0), P.topk(x, 4, 1, False)], f64(N, 4, 3)),
    "kthvalue": op(lambda x: [P.kthvalue(x, 2, 0), P.kthvalue(x, 4, -2, True)], f64(N, 4, 3)),
    "median": op(lambda x: [P.median(x, 1), P.median(x, 0, True), P.quantile(x, 0.3, 1)], f32(3, 4)).only(2),
    "unique_rows": op(lambda x: [P.unique(x, True, True, True, axis) for axis in (0, 1)], i32.within(0, 2)((6, 9), 2)),
    "unique_i32_results": op(lambda x: P.unique(x, True, True, True, dtype="int32"), TIES(N, 4)),
    "unique_consecutive_rows": op(lambda x: P.unique_consecutive(x, True, True, 0), i64.within(0, 2)((8, 9), 2)),
    "searchsorted_rows": op(
        lambda x, y: [P.searchsorted(x.sort(), y, right=True), P.bucketize(y, x[0].sort(), True)],
        TIES(N, 5),
        TIES(N, 3),
    ),
    "bincount": op(lambda x, w: [P.bincount(x, minlength=7), P.bincount(x, w)], i32.within(0, 5)(N), i64(N)),
    "nonzero": op(lambda x, y: [P.nonzero(x), P.nonzero(x, True), P.nonzero(y)], TIES(N, 2, 3), f32(N)),
    "matmul_vector_sides": op(
        lambda x, v: [x @ v, P.matmul(v, x, False, True), P.matmul(v, v, True, True)], f32(N, 2, 3, 4), f32(4)
    ),
    "matmul_both_transposed": op(lambda x, y: P.matmul(x, y, True, True), f64(N, 1, 4, 3), f64(5, 2, 4)),
    "matmul_integers": op(lambda x, y: [x @ y, P.dot(y, y), P.kron(x, y)], i64(N, 3), i64(3, 4)),
    "matmul_by_weights": op(
        lambda x, w, v: [P.matmul(x, w, False, True), v @ x], f32(N, 5, 33), weight(17, 33), weight(5)
    ),
    "matmul_no_depth": op(P.matmul, f32(3, NONE), f32(NONE, 2)).only(3),
    "addmm_broadcasts": op(lambda c, x, y: P.addmm(c, x, y, -0.5, 3), f64(1, 4), f64(3, 2), f64(2, 4)),
    "outer_inner": op(lambda x, y: [P.outer(x, y), P.inner(x, y), P.tensordot(x, y, [[1], [1]])], f32(2, 3), f32(4, 3)),
    "cross": op(lambda x, y: [P.cross(x, y), P.cross(x, y, -1)], i64(2, 3, 3), i64(2, 3, 3)),
    "kron_ranks": op(P.kron, f32(2), f32(N, 2, 3)),
    "inverse_batch": op(lambda x: P.inverse(x + 9 * P.eye(4, dtype="float64").flip(0)), f64(N, 4, 4)),
    "diagonals": op(lambda x: [P.diagonal(x, 1, -1, 0), P.diagonal(x, -2, 1, 2), P.trace(x, -1, 2, 1)], i64(N, 4, 3)),
    "diag": op(
        lambda v, m: [P.diag(v, -2, 7), P.diag(m, 1), P.diagflat(m, 1), P.diag_embed(m, -1, 0, 2)], i32(3), f32(2, 4)
    ),
    "triangles": op(lambda x, b: [P.tril(x, -1), P.triu(x, 2), P.tril(x, 9), P.triu(b)], i64(N, 3, 5), flags(4, N)),
    "einsum_implied": einsum("ba,ac", f64(N, 3), f64(3, 4)),
    "einsum_three": einsum("bi,ijk,bk->bj", f32(N, 3), f32(3, 4, 2), f32(N, 2)),
    "einsum_to_0d": einsum("ij,ij->", f32(N, 3), f32(N, 3)),
    "einsum_broadcasts": einsum("...ij,...j->...i", f32(2, 1, 3, 4), positive(5, 4)),
    "legacy_mul": op(
        lambda x, y: legacy("mul", {"X": x, "Y": y}, x_num_col_dims=2, y_num_col_dims=2),
        f32(N, 2, 3, 2),
        f32(2, 3, 2, 2),
    ).only(2),
    "legacy_matmul": op(
        lambda x, y: legacy("matmul", {"X": x, "Y": y}, transpose_X=True, alpha=0.3), f32(N, 4, 3), f32(4)
    ).only(2),
    "running_extremes": op(
        lambda x, y: [[f(x, 1), f(y, 0, "int32"), f(y)] for f in (P.cummax, P.cummin)], NANS, TIES(N, 5)
    ),
    "logcumsumexp": op(lambda x: [P.logcumsumexp(x), P.logcumsumexp(x * 400, 1), P.logcumsumexp(x, 0)], f32(N, (7, 1))),
    "medians": op(
        lambda x: [[f(x), f(x, 1, True), f(x, -1, mode="min")] for f in (P.median, P.nanmedian)], f32(N, 5, (4, 7))
    ).only(3),
    "medians_of_nans": op(lambda x: [[f(x, 1), f(x, 0, mode="min")] for f in (P.median, P.nanmedian)], NANS).only(3),
    "nanmedian_axes": op(lambda x: [P.nanmedian(x, [0, 2]), P.nanmedian(x, 1, True)], f64(N, 3, 4)).only(3),
    "quantiles": op(lambda x: [P.quantile(x, [0.3, 1], 1), P.nanquantile(x, 0.5)], f32(3, 4)).only(3),
    "mode": op(lambda x: [P.mode(x), P.mode(x, 0, True)], TIES(N, 4, 7)),
    "histogram": op(
        lambda x, i: [P.histogram(x, 5), P.histogram(x, 4, -1, 2), P.histogram(i, 3), P.histogram(i * 0, 3)],
        f32(N, 20),
        i64(30),
    ),
    "histogram_weights": op(
        lambda x, w: [P.histogram(x, 5, weight=w), P.histogram(x, 4, -1.5, 2, density=True)], f32(30), positive(30)
    ).only(3),
    "reduce_as": op(
        lambda x, y, i: [P.reduce_as(x, y), P.reduce_as(i, i[:1])], f32(N, 3, 4), f32(3, 1), i32(3, 2)
    ).only(3),
    "segments": op(
        lambda x, i: [getattr(P.geometric, f"segment_{how}")(x, i) for how in ("sum", "mean", "min", "max")],
        f32(5, 2),
        i32.holding([0, 0, 2, 2, 2], [1, 1, 1, 2, 4]),
    ),
    "messages": op(
        lambda x, e, i, j: [
            [P.geometric.send_u_recv(x, i, j, how) for how in ("sum", "mean", "min", "max")],
            P.geometric.send_ue_recv(x, e, i, j, "mul", "max", 7),
            P.geometric.send_uv(x, x, i, j, "sub"),
        ],
        f32(5, 2),
        f32(6),
        i64.within(0, 5)(6),
        i64.within(0, 4)(6),
    ),
}
