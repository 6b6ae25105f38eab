"""Steps that move elements, and those whose shapes are computed as the model runs."""

import numpy as np
from onnx import TensorProto

from .graph import CALLS, require, shape_of

END = np.iinfo(np.int64).max


def some_axis(g, x):
    require(x.rank > 0)
    return g.random.randrange(-x.rank, x.rank)


def measured(g, x, axis):
    """A size of `x`, as a list of one."""
    sizes = g.op("Shape", x, shape=shape_of(x.rank))
    return g.op("Gather", sizes, [axis], shape=shape_of(1))


def transpose(g, x):
    require(x.rank > 1)
    order = g.pick([0, 2, 3, 1], [0, 3, 1, 2]) if x.rank == 4 and g.chance(0.5) else None
    order = order or g.random.sample(range(x.rank), x.rank)
    return g.op("Transpose", x, perm=order, shape=x.shape[order])


def merge_axes(g, x):
    """The new sizes are a mix of numbers, measured sizes, and a 0 or a -1 that may itself be computed."""
    require(x.rank > 1)
    axis = g.random.randrange(x.rank - 1)
    shape = shape_of(*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :])
    is_empty = x.shape.min() == 0

    def computed(number, size):
        """From the length of another input, which makes it `number` in some calls and `size` in the others."""
        if g.chance(0.5):
            return [number]
        ruler = g.input(shape_of(np.where([g.chance(0.6) for _ in size], number, size) + 1))
        return g.op("Sub", measured(g, ruler, 0), [1])

    def kept(place):
        if place < axis and not is_empty and g.chance(0.4):
            return computed(0, shape[place])
        return [int(x.shape[place, 0])] if x.is_fixed(place) and g.chance(0.5) else measured(g, x, place)

    is_inferred = not is_empty and g.chance(0.5)
    merged = computed(-1, shape[axis]) if is_inferred else g.op("Mul", measured(g, x, axis), measured(g, x, axis + 1))
    sizes = [*map(kept, range(axis)), merged, *map(kept, range(axis + 2, x.rank))]
    target = g.op("Concat", *sizes, axis=0, shape=shape_of(len(shape)))
    y = g.op("Reshape", x, target, allowzero=int(is_empty), shape=shape)
    if g.chance(0.3):
        g.expose(g.op("Shape", y, shape=shape_of(y.rank)))
    return y


def shuffle_channels(g, x):
    require(x.rank == 4 and x.size(1) % 2 == 0 and x.shape.min() > 0)
    halves = g.op("Reshape", x, [0, 2, x.size(1) // 2, -1])
    return g.op("Reshape", g.op("Transpose", halves, perm=[0, 2, 1, 3]), g.op("Shape", x))


def change_rank(g, x):
    ones = [axis for axis in range(x.rank) if (x.shape[axis] == 1).all()]
    if ones and g.chance(0.6):
        # With no axes named, the rank is not known where a size is open.
        if g.chance(0.5) and (x.shape == 1).sum() == len(ones) * CALLS:
            return g.op("Squeeze", x, shape=np.delete(x.shape, ones, axis=0))
        axis = g.pick(*ones)
        return g.op("Squeeze", x, [axis], shape=np.delete(x.shape, axis, axis=0))
    axis = g.random.randint(0, x.rank)
    if g.chance(0.4):
        return g.op("Flatten", x, axis=axis, shape=shape_of(x.shape[:axis].prod(axis=0), x.shape[axis:].prod(axis=0)))
    require(x.rank < 5)
    return g.op("Unsqueeze", x, [axis], shape=np.insert(x.shape, axis, 1, axis=0))


def cut(g, x):
    axis = some_axis(g, x)
    if g.chance(0.3):
        parts = g.pick(2, 3)
        end = g.op("Div", measured(g, x, axis), [parts])
        return g.op("Slice", x, [0], end, [axis], shape=x.resized(axis, x.shape[axis] // parts))
    bounds = g.pick((1, END, 1), (0, -1, 1), (0, END, 2), (1, END, 3), (-1, -END, -1), (-3, END, 1), (2, 4, 1))
    sizes = [len(range(size)[slice(*bounds)]) for size in x.shape[axis]]
    start, end, step = ([bound] for bound in bounds)
    return g.op("Slice", x, start, end, [axis], step, shape=x.resized(axis, sizes))


def gate_halves(g, x):
    axis = some_axis(g, x)
    require(x.size(axis) % 2 == 0)
    left, right = g.results("Split", x, axis=axis, num_outputs=2, shapes=[x.resized(axis, x.size(axis) // 2)] * 2)
    if g.chance(0.5):
        return g.op("Mul", left, g.op("Sigmoid", right))
    return g.op("Concat", g.op("Neg", right), left, axis=axis, shape=x.shape)


def join(g, x):
    axis = some_axis(g, x)
    size = [g.pick(0, 1, 4) for _ in range(CALLS)] if g.chance(0.3) else g.pick(0, 1, 3, 16)
    parts = [x, g.pick(x, g.input(x.resized(axis, size)))][:: g.pick(1, -1)]
    return g.op("Concat", *parts, axis=axis, shape=x.resized(axis, sum(part.shape[axis] for part in parts)))


def pad(g, x):
    axes, mode = sorted({some_axis(g, x) % x.rank for _ in range(2)}), g.pick("constant", "constant", "reflect", "edge")
    require(mode == "constant" or x.shape.min() > 0)
    pads = np.zeros((2, x.rank), np.int64)
    for axis in axes:
        pads[:, axis] = [min(g.pick(0, 1, 2), x.shape[axis].min() - 1 if mode == "reflect" else 2) for _ in range(2)]
    filler = [g.pick(0.0, 1.5, -np.inf)] if mode == "constant" and g.chance(0.4) else []
    return g.op("Pad", x, pads.ravel(), *filler, mode=mode, shape=x.shape + pads.sum(axis=0)[:, None])


def gather(g, x):
    axis, count = some_axis(g, x), g.pick(0, 1, 3, 8)
    least = x.shape[axis].min()
    require(least > 0)
    indices = [g.noise.integers(-least, least, count) for _ in range(CALLS)]
    return g.op("Gather", x, g.pick(indices[0], g.feed(indices)), axis=axis, shape=x.resized(axis, count))


def gather_elements(g, x):
    axis = some_axis(g, x)
    require(x.shape.min() > 0)
    indices = g.feed([g.noise.integers(-sizes[axis], sizes[axis], sizes) for sizes in x.shape.T])
    return g.op("GatherElements", x, indices, axis=axis)


def scatter(g, x):
    """It may be done in place, which must not show where `x` is read again."""
    require(x.rank > 0)
    count = min(g.pick(1, 2), x.shape[0].min())
    rows = g.feed([g.noise.permutation(size)[:count, None] for size in x.shape[0]])
    y = g.op("ScatterND", x, rows, g.input(x.resized(0, count)))
    return g.op("Sub", y, x) if g.chance(0.4) else y


def triangle(g, x):
    require(x.rank > 1)
    return g.op("Trilu", x, g.pick(-1, 0, 1), upper=g.pick(0, 1))


def depth_to_space(g, x):
    require(x.rank == 4 and x.size(1) % 4 == 0)
    shape = shape_of(x.shape[0], x.size(1) // 4, *x.shape[2:] * 2)
    return g.op("DepthToSpace", x, blocksize=2, mode=g.pick("DCR", "CRD"), shape=shape)


def compress(g, x):
    """Its size is known only from data."""
    axis = some_axis(g, x)
    keeps = [g.noise.random(size) < g.pick(0, 0.5, 0.5, 1) for size in x.shape[axis]]
    shape = x.resized(axis, [keep.sum() for keep in keeps])
    if g.chance(0.5):
        return g.op("Compress", x, g.feed(keeps), axis=axis, shape=shape)
    return g.op("Gather", x, g.op("Squeeze", g.op("NonZero", g.feed(keeps)), [0]), axis=axis, shape=shape)


def resize(g, x):
    require(x.rank == 4 and x.shape.min() > 0)
    scales = np.array([1, 1, *(g.pick(2, 2, 3, 0.5, 1.5, 1) for _ in range(2))], np.float32)
    shape = (x.shape * scales[:, None]).astype(np.int64)
    require(shape.min() > 0)
    mode = g.pick("nearest", "linear")
    rule = g.pick("asymmetric", "half_pixel", *(["align_corners"] if mode == "linear" and shape[2:].min() > 1 else []))
    target = [scales]
    if mode == "linear" and g.chance(0.4):
        # In a region, ONNX Runtime takes fed sizes for an empty list.
        is_fed = g.depth == 0 and g.chance(0.5)
        target = [None, g.feed(list(shape.T.copy())) if is_fed else g.op("Shape", g.input(shape))]
    rounding = "floor" if rule == "asymmetric" else "round_prefer_floor"
    attributes = {"mode": mode, "coordinate_transformation_mode": rule, "nearest_mode": rounding}
    return g.op("Resize", x, None, *target, shape=shape, **attributes)


def broadcast(g, x):
    axis, count = some_axis(g, x), g.pick(2, 3)
    if (x.shape[axis] == 1).all():
        shape = x.resized(axis, [g.pick(1, 2, 5) for _ in range(CALLS)])
        return g.op("Expand", x, g.op("Shape", g.input(shape)), shape=shape)
    repeats = np.ones(x.rank, np.int64)
    repeats[axis] = count
    return g.op("Tile", x, repeats, shape=x.resized(axis, x.shape[axis] * count))


def positions(g, x):
    """Adds what is computed from a size: a range, or the size itself after integer arithmetic that may wrap."""
    require(x.rank > 0)
    size = measured(g, x, -1)
    if g.chance(0.5):
        number = g.op("Range", 0, g.op("Squeeze", size, [0]), 1)
    else:
        dtype, to = g.pick((np.int64, TensorProto.INT64), (np.int32, TensorProto.INT32), (np.int8, TensorProto.INT8))
        number = g.op("Cast", size, to=to)
        for _ in range(g.pick(1, 2, 3, 4)):
            kind = g.pick("Add", "Sub", "Mul", "Mul", "Mul", "Div", "Mod", "Min", "Max")
            number = g.op(kind, number, np.array([g.pick(2, 3, -2, 7, 100, *[np.iinfo(dtype).max // 2] * 2)], dtype))
        g.expose(number)
    return g.op("Add", x, g.op("Cast", number, to=TensorProto.FLOAT))


STEPS = {
    transpose: 4,
    merge_axes: 4,
    shuffle_channels: 1,
    change_rank: 2,
    cut: 3,
    gate_halves: 2,
    join: 2,
    pad: 2,
    gather: 1,
    gather_elements: 1,
    scatter: 1,
    triangle: 0.5,
    depth_to_space: 1,
    compress: 2,
    resize: 2,
    broadcast: 1,
    positions: 2,
}
