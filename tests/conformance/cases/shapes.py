"""Ops that reshape, rearrange, join, repeat and pad."""

import paddle as P
from paddle.nn import functional as F

from .case import legacy, op
from .inputs import NONE, H, N, W, f32, f64, flags, i32, i64, u8

MODES = ("constant", "reflect", "replicate", "circular")

CASES = {
    "reshape": op(lambda x: [x.reshape([0, -1, 2]), x.reshape([-1]), x.reshape([P.shape(x)[1], -1])], flags(N, 4, 3)),
    "flatten": op(lambda x, y: [x.flatten(-3, -2), x.flatten(1, 1), x.flatten(), y.flatten()], u8(N, 2, 3, 2), f32()),
    "squeeze_unknown": op(lambda x: [x.squeeze(-1), x.squeeze([0, 2]), x.squeeze()], i64((1, 2), 3, 1)),
    "squeeze_0d": op(lambda x: [x.squeeze(), x.squeeze(0), x.unsqueeze([0, -1])], f32()),
    "squeeze_tensor_axes": op(lambda x, a: P.squeeze(x, a), f32(1, 3, 1), i64.holding([0], [2])),
    "unsqueeze_order": op(lambda x: [x.unsqueeze([2, 0]), x.unsqueeze([-1, -1]), x.unsqueeze([0, 0, -2])], i32(N, 3)),
    "unsqueeze_tensor_axes": op(P.unsqueeze, f32(2, 3), i32.holding([0, 3], [1, 1])),
    "transpose_six_axes": op(
        lambda x: [x.transpose([5, 0, 3, 1, 4, 2]), P.moveaxis(x, [0, 1], [-1, 2])], f32(N, 2, 1, 3, 2, 4)
    ),
    "transpose_empty": op(lambda x, b: [x.T, b.transpose([1, 0]), P.t(x)], i64(NONE, 3), flags(N, 5)),
    "flip": op(lambda x: [x.flip([0, -1]), x.flip(1), P.rot90(x, 3, [1, 2])], i32(N, 3, 4)),
    "roll": op(lambda x: [x.roll([7, -1], [0, -1]), x.roll([1, 2], [1, 1]), x.roll(-50)], i64(N, 3, 4)),
    "roll_tensor_shifts": op(lambda x, s: P.roll(x, s, [1, 0]), f64(N, 5), i64(2)),
    "roll_empty": op(lambda x: [x.roll(1, 0), x.roll(1, 1)], f32(NONE, 3)).only(3),
    "concat": op(lambda x, y: [P.concat([x, y, x], -2), P.concat([y])], flags(2, NONE, 3), flags(2, N, 3)),
    "concat_tensor_axis": op(lambda x, a: P.concat([x, x + 1], a), i32(2, 3), i32.holding([0], [-1])),
    "stack": op(lambda x, y: [P.stack([x, y], -1), P.stack([x], 1), P.stack([y, x, y], -3)], i64(N, 3), i64(N, 3)),
    "split_rest": op(lambda x: [P.split(x, [1, -1, 2], -1), P.chunk(x, 2, 1), P.split(x, [0, 4], 1)], i32(N, 4, W)),
    "split_tensor_sections": op(lambda x, n: P.split(x, [n, -1], 1), f32(2, 6), i32.holding([1], [4])),
    "split_tensor_axis": op(lambda x, a: P.split(x, 2, a), f32(4, 6), i32.holding([1], [0])),
    "unstack": op(lambda x, v: [P.unstack(x, -1), P.unbind(x, 1), P.unbind(v)], i64(N, 2, 3), f64(2)),
    "expand": op(
        lambda x, y: [x.expand([2, -1, 4]), y.expand([2, 3]), P.broadcast_to(x, [1, -1, 1])], flags(N, 1), i64()
    ),
    "expand_mixed_sizes": op(lambda x, n: x.expand([n, -1, n]), f32(3, 1), i32.holding([2], [1])),
    "expand_to_empty": op(lambda x, y: [x.expand([0, 3]), x.expand(P.shape(y))], f32(1, 3), f32(NONE, 3)).only(3),
    "expand_as": op(P.expand_as, i32(3, 1), i32(N, 3, W)),
    "broadcast_tensors": op(lambda *xs: P.broadcast_tensors(list(xs)), i64(3, 1), i64(2, 1, 4), i64(4)),
    "tile": op(lambda x, y: [x.tile([2]), x.tile([2, 1, 3]), y.tile([2, 2]), y.tile([])], flags(N, 3), f32()),
    "tile_mixed_repeats": op(lambda x, n: x.tile([n, 2]), i64(N, 3), i32.holding([3], [1])),
    "meshgrid": op(P.meshgrid, i32(N), i32(1), i32(W)),
    "sizes": op(lambda x, y: [P.shape(x), P.numel(x), P.is_empty(x), P.shape(y), P.numel(y)], i32(NONE, 3), f32()),
    "pad_line": op(lambda x: [F.pad(x, [2, 3], mode, 1.5, "NLC") for mode in MODES], f64(N, W, 2)),
    "pad_image": op(lambda x: [F.pad(x, [0, 2, 3, 1], mode, -2, "NHWC") for mode in MODES], i32(N, H, W, 2)),
    "pad_volume": op(lambda x: [F.pad(x, [1, 0, 0, 2, 2, 1], mode, 0, "NCDHW") for mode in MODES], f32(N, 2, 3, 4, 2)),
    "pad_wraps_twice": op(lambda x: [F.pad(x, [5, 7], mode, 0, "NCL") for mode in MODES[2:]], f32(1, 2, N)),
    "pad_tensor_widths": op(lambda x, p: [F.pad(x, p, mode) for mode in MODES], f32(1, 2, 4, 5), i32.within(0, 4)(4)),
    "pad_cuts": op(lambda x: F.pad(x, [-1, 2, 1, -2]), f32(1, 2, H, W)),
    "pad_all_axes": op(lambda x: F.pad(x, [1, 0, 0, 2], value=3.0), i64(N, 3)),
    "crop": op(lambda x, o: [P.crop(x, [2, -1], [1, 2]), P.crop(x, [2, 3], o)], f64(4, 6), i32.within(0, 3)(2)),
    "diff": op(lambda x: [P.diff(x), P.diff(x, axis=0, prepend=x)], i64(3, 4)),
    "legacy_flatten": op(
        lambda x: [legacy("flatten2", {"X": x}, "Out XShape", axis=a)[0] for a in (0, 2)], f32(N, 3, 2)
    ).only(2),
}
