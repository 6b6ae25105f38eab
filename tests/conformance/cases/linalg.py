"""`paddle.linalg`. The signs of singular vectors and eigenvectors are arbitrary, so the cases square them."""

import paddle as P
from paddle import linalg as L

from .case import op
from .inputs import N, f32, f64

SQUARE, TALL, WIDE = f64(N, 4, 4), f64(N, 5, 3), f64(3, 5)
LOW_RANK = f64.holding([[1, 2, 3], [2, 4, 6], [1, 0, 1], [0, 2, 2]], [[0, 0, 0]] * 4)


def definite(x: P.Tensor) -> P.Tensor:
    return P.matmul(x, x, transpose_y=True) + P.eye(4, dtype="float64")


CASES = {
    "det": op(lambda x, y: [L.det(x), L.slogdet(x), L.det(y), L.slogdet(y)], SQUARE, f32(3, 3)),
    "det_singular": op(lambda x: [L.det(x), L.slogdet(x)], f32.holding([[1, 2], [2, 4]], [[0, 0], [0, 1]])),
    "solve": op(
        lambda a, b, v: [L.solve(a, b), L.solve(a, v), L.solve(a, b[:, :, 0])], f64(2, 4, 4), f64(2, 4, 3), f64(4)
    ),
    "triangular_solve": op(
        lambda a, b: [L.triangular_solve(definite(a), b, u, t, u != t) for u in (False, True) for t in (False, True)],
        SQUARE,
        f64(4, 2),
    ),
    "cholesky": op(
        lambda x, b: [
            [L.cholesky(definite(x), u), L.cholesky_solve(b, L.cholesky(definite(x), u), u)] for u in (False, True)
        ],
        SQUARE,
        f64(N, 4, 2),
    ),
    "lu": op(
        lambda *all_: [[L.lu(x, get_infos=True), L.lu_unpack(*L.lu(x))] for x in all_],
        f64(2, 4, 4),
        f64(2, 5, 3),
        f64(2, 3, 5),
    ),
    "lu_solve": op(lambda a, b: [L.lu_solve(b, *L.lu(a), t) for t in "NT"], f64(2, 4, 4), f64(2, 4, 3)).only(3),
    "qr": op(lambda *all_: [L.qr(x, mode) for x in all_ for mode in ("reduced", "complete", "r")], SQUARE, TALL, WIDE),
    "svd": op(lambda *all_: [[part**2 for part in L.svd(x)] for x in all_], SQUARE, TALL, WIDE),
    "svd_full": op(lambda x: [P.matmul(part, part, True) for part in L.svd(x, True)[::2]], LOW_RANK),
    "svdvals": op(lambda x: [L.svdvals(x), L.norm(x, "nuc", [1, 2]), L.matrix_norm(x, 2)], f32(2, 5, 3)).only(3),
    "pinv": op(lambda x, y: [L.pinv(x), L.pinv(y), L.cond(x)], f64(5, 3), WIDE),
    "eigh": op(lambda x: [[part**2 for part in L.eigh(x)], L.eigvalsh(x, "U")], SQUARE),
    "matrix_rank": op(
        lambda x, y: [L.matrix_rank(x), L.matrix_rank(y, 3.0), L.matrix_rank(y, P.full([1], 2.0, "float64"))],
        LOW_RANK,
        TALL,
    ),
    "matrix_rank_relative": op(lambda x: [L.matrix_rank(x, rtol=0.5), L.matrix_rank(x, atol=3.0)], TALL).only(3),
    "lstsq": op(
        lambda a, b: [L.lstsq(a, b), L.lstsq(a, b, driver="gelsd"), L.lstsq(a.T, b[:3], driver="gelss")],
        f64(5, 3),
        f64(5, 2),
    ).only(3),
    "matrix_power": op(lambda x: [L.matrix_power(x, n) for n in (0, 1, 5, -3)], f64(2, 4, 4)),
    "multi_dot": op(
        lambda a, b, v: [L.multi_dot([a, b, a]), L.multi_dot([v, b, a]), L.multi_dot([a, v])],
        f32(3, 4),
        f32(4, 3),
        f32(4),
    ),
    "multi_dot_of_vectors": op(lambda a, v: L.multi_dot([v, a, v]), f32(4, 4), f32(4)),
    "baddbmm": op(lambda c, x, y: P.baddbmm(c, x, y, -0.5, 3), f32(2, 1, 4), f32(2, 3, 5), f32(2, 5, 4)).only(3),
    "covariance": op(lambda x: [L.cov(x), L.corrcoef(x)], f64(3, 6)),
    "diagonal_scatter": op(
        lambda x, y: [P.diagonal_scatter(x, y, 1, 2, 0), P.diagonal_scatter(y, y[0, :2])], f32(4, 2, 3), f32(2, 3)
    ).only(3),
    "triangle_indices": op(lambda x: [x * 2, P.tril_indices(4, 3, -1), P.triu_indices(3, 5, 1, "int32")], f32(1)),
}
