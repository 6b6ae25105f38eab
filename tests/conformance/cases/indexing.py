"""Slices, and ops that read or write the elements that indices name."""

import paddle as P
from paddle.nn import functional as F
from paddle.static import setitem

from .case import legacy, op
from .inputs import NONE, H, N, W, f32, f64, flags, i32, i64, weight

PLACES, SIGNED_PLACES = i64.within(0, 3), i64.within(-3, 3)

CASES = {
    "slices": op(
        lambda x: [x[-99:99, 1:-1], x[..., -1], x[None, 1, :, None], x[:, 5:2], x[-1, -2, -3]], i32(N, H, W)
    ).only(3),
    "slices_strided": op(
        lambda x: [x[::-1], x[:, -2::-3], x[:, 1:99:4, ::-2], x[0, 5:0:-2], x[:, 99::-1]], f64(N, H, W)
    ),
    "slices_of_flags": op(lambda x: [x[1:], x[::2, 0], x[-1]], flags(H, 3)),
    "slice_tensor_index": op(lambda x, i: [x[i], x[:, i], x[i:], x[:i, i]], f32(H, 4), i64.holding(-2, 1)),
    "slice_tensor_step": op(lambda x, s: P.strided_slice(x, [1], [1], [6], s), f32(N, 8), i32.holding([2], [3])),
    "slice_negative_axes": op(lambda x: P.slice(x, [-1, 0], [-4, 1], [2**31 - 1, 2]), i64(N, 2, W)),
    "index_by_lists": op(
        lambda x: [x[[0, 1, 1]], x[:, [2, 0]], x[[0, 1], :, [3, 1]], x[[1], 1:, [-1]]], f32(N, 3, 4)
    ).only(3),
    "index_by_tensors": op(lambda x, i, j: [x[i, j], x[:, j], x[..., i]], f32(3, 3, 3), PLACES(2, 1), PLACES(4)).only(
        3
    ),
    "index_by_mask": op(lambda x: [x[x > 0], x[x[:, 0] > 0], x[x > 99]], f32(H, 3)),
    "set_numbers": op(
        lambda x, b: [setitem(x, (slice(None, None, 2), -1), 7), setitem(b, 1, True)], i64(H, 3), flags(3, 2)
    ),
    "set_backwards": op(lambda x, y: setitem(x, (..., slice(None, None, -2)), y), f64(N, 5), f64(3)),
    "set_with_new_axis": op(lambda x, y: setitem(x, (None, 1, slice(1, 3)), y), f32(N, 4, 2), f32(1, 2, 1)),
    "set_nothing": op(lambda x: setitem(x, slice(3, 1), 1.0), f32(H, 2)).only(3),
    "set_tensor_bounds": op(lambda x, i: setitem(x, (slice(i, i + 2), i), 0.5), f32(H, 4), i64.holding(0, 3)),
    "set_by_mask": op(lambda x: setitem(x, x > 0, -1.0), f32(N, 4)),
    "set_by_lists": op(lambda x, y: setitem(x, ([0, 1], slice(None), [3, 1]), y), f32(2, 3, 4), f32(3)),
    "gather": op(lambda x, i: [P.gather(x, i, 1), P.gather(x, i, 2), P.gather(x, i[:, None])], i64(3, 4, 3), PLACES(H)),
    "gather_tensor_axis": op(P.gather, f64(3, 4), i32.within(0, 3)(5), i32.holding([1], [0])),
    "gather_negative": op(lambda x, i: [P.gather(x, i), P.index_select(x, i, 1)], f32(3, 3), SIGNED_PLACES(H)).only(3),
    "gather_nd_depths": op(
        lambda x, i: [P.gather_nd(x, i), P.gather_nd(x, i[..., :1]), P.gather_nd(x, i[0, 0])],
        flags(3, 4, 3),
        PLACES(N, 2, 3),
    ),
    "gather_nd_nothing": op(P.gather_nd, f32(3, 4, 2), PLACES(NONE, 2)),
    "scatter_repeats": op(
        lambda x, i, y: [P.scatter(x, i, y), P.scatter(x, i, y, False)], i64(4, 2), PLACES(H), i64(H, 2)
    ),
    "scatter_0d_index": op(P.scatter, f32(4, 2), PLACES(), f32(2)),
    "scatter_spare_updates": op(P.scatter, f32(4, 2), PLACES(2), f32(3, 2)).only(3),
    "scatter_nd": op(lambda i, y: P.scatter_nd(i, y, [3, 4, 2]), i32.within(0, 3)(N, 4, 2), f64(N, 4, 2)),
    "index_select": op(
        lambda x, i: [P.index_select(x, i, -1), P.index_sample(x, i.tile([2, 1]))], i32(2, 3), i32.within(0, 3)(H)
    ),
    "index_add": op(lambda x, i, y: P.index_add(x, i, -1, y), i64(2, 3), PLACES(5), i64(2, 5)),
    "index_put_adds": op(
        lambda x, i, j, y: P.index_put(x, (i, j), y, True), f64(3, 3, 2), SIGNED_PLACES(5), PLACES(5), f64(2)
    ),
    "index_put_mask": op(lambda x, m, y: P.index_put(x, (m,), y), f32(5, 2), flags.holding([1, 0, 1, 1, 0]), f32(3, 2)),
    "take_along_axis": op(lambda x, i: [P.take_along_axis(x, i, a) for a in (0, -1)], i64(3, 4, 3), PLACES(1, 4, 1)),
    "take_modes": op(lambda x, i: [P.take(x, i, mode) for mode in ("wrap", "clip")], f32(2, 3), i64(2, 4)),
    "put_along_axis": op(
        lambda x, i, y: [P.put_along_axis(x, i, y, 1, how) for how in ("assign", "add", "mul")],
        f64(2, 3),
        PLACES(2, 3),
        f64(2, 3),
    ),
    "put_along_axis_without_self": op(
        lambda x, i, y: [P.put_along_axis(x, i, y, 0, how, False) for how in ("add", "mul", "mean", "amin", "amax")],
        f32(4, 3),
        PLACES(4, 3),
        f32(4, 3),
    ),
    "put_along_axis_number": op(
        lambda x, i: P.put_along_axis(x, i, P.full([], 9, "int32"), -1), i32(2, 3), PLACES(1, 1)
    ),
    "masked": op(lambda x, m: [P.masked_select(x, m), P.masked_fill(x, m, 5)], i64(3, 4), flags(4)),
    "repeat_interleave": op(
        lambda x, n: [P.repeat_interleave(x, 2), P.repeat_interleave(x, 3, -1), P.repeat_interleave(x, n, 1)],
        i32(N, 3),
        i64.holding([2, 0, 1], [0, 0, 4]),
    ).only(3),
    "embedding": op(
        lambda i, w: [F.embedding(i, w, -1), F.embedding(i[0, 0], w)], i32.within(0, 3)(N, 4), weight(3, 5)
    ),
    "one_hot": op(
        lambda i, n: [F.one_hot(i, 4), F.one_hot(i, n), F.one_hot(i[0, 0], 3)], PLACES(N, 2), i32.holding([3], [5])
    ),
    "sequence_mask": op(
        lambda n: [F.sequence_mask(n, 2, "float32"), F.sequence_mask(n, None, "bool")], i32.within(1, 5)(N, 2)
    ),
    "multiplex": op(lambda x, y, i: P.multiplex([x, y], i), f32(4, N), f32(4, N), i32.within(0, 2)(4, 1)),
    "shard_index": op(lambda i: P.shard_index(i, 20, 3, 1, -5), i64.within(0, 20)(9, 1)),
    "partial": op(
        lambda x, y: [
            legacy(kind, {"X": [x, y]}, start_index=start, length=length)
            for kind, start, length in (("partial_concat", -3, 2), ("partial_concat", 1, -1), ("partial_sum", 1, 3))
        ],
        f32(N, 5),
        f32(N, 5),
    ).only(2),
    "cvm": op(
        lambda x: [legacy("cvm", {"X": x, "CVM": x[:, :2]}, "Y", use_cvm=u) for u in (False, True)],
        f32.within(0, 5)(N, 5),
    ).only(2),
}
