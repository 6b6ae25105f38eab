"""Convolutions, pooling and matmuls, and the sequences of them that `cheapen-layers` rewrites."""

import math

import numpy as np
from onnx import TensorProto

from . import data
from .elementwise import either_way, with_tail
from .graph import require, shape_of
from .movement import resize

MOST_PRODUCTS = 20_000_000


def random_window(g, x):
    require(3 <= x.rank <= 5)
    axes = x.rank - 2

    def each(*choices):
        return [g.pick(*choices)] * axes if g.chance(0.7) else [g.pick(*choices) for _ in range(axes)]

    kernel = each(1, 2, 3, 3, 3, 4, 5, 7, 11) if axes < 3 else each(1, 2, 3)
    if g.chance(0.4):
        return same_window(kernel)
    pads = [g.random.randrange(size) if g.chance(0.6) else 0 for size in kernel * 2]
    return {"kernel_shape": kernel, "strides": each(1, 1, 2, 2, 3), "dilations": each(1, 1, 1, 2), "pads": pads}


def same_window(kernel):
    pads = [size // 2 for size in kernel] + [(size - 1) // 2 for size in kernel]
    return {"kernel_shape": kernel, "strides": [1] * len(kernel), "dilations": [1] * len(kernel), "pads": pads}


def columns(window):
    """The reach, the stride and the padding along each axis, to broadcast over the calls."""
    kernel, strides, dilations, pads = (
        np.array(window[name])[:, None] for name in ("kernel_shape", "strides", "dilations", "pads")
    )
    return (kernel - 1) * dilations + 1, strides, pads[: len(kernel)] + pads[len(kernel) :]


def windowed(x, window, channels):
    reach, strides, padding = columns(window)
    room = x.shape[2:] + padding - reach
    require(room.min() >= 0 and x.shape[2:].min() > 0)
    return shape_of(x.shape[0], channels, *(room // strides + 1))


def some_channels(g, x, axis):
    return x.size(axis) if g.chance(0.35) else data.channel_count(g)


def convolve(g, x, window, channels, groups=1, weights=None):
    sizes = (channels, x.size(1) // groups, *window["kernel_shape"])
    shape, terms = windowed(x, window, channels), math.prod(sizes[1:])
    require(shape.prod(axis=0).max() * terms <= MOST_PRODUCTS)
    if weights:
        return g.op("Conv", x, weights(sizes), shape=shape, group=groups, **window)
    bias = [g.weights(channels)] if g.chance(0.6) else []
    return g.op("Conv", x, g.weights(*sizes, terms=terms), *bias, shape=shape, group=groups, **window)


def pointwise(g, x, channels=None):
    require(3 <= x.rank <= 5)
    return convolve(g, x, same_window([1] * (x.rank - 2)), channels or some_channels(g, x, 1))


def some_groups(g, x):
    return g.pick(*(count for count in (1, 2, 3, 4, x.size(1)) if x.size(1) % count == 0))


def convolution(g, x):
    window, groups = random_window(g, x), some_groups(g, x) if g.chance(0.3) else 1
    return with_tail(g, convolve(g, x, window, -(-some_channels(g, x, 1) // groups) * groups, groups))


def winograd(g, x):
    require(x.rank == 4 and x.size(1) >= 16 and x.shape[2:].prod(axis=0).max() >= 200)
    window = same_window([3, 3]) | ({"pads": [g.pick(0, 1, 2) for _ in range(4)]} if g.chance(0.3) else {})
    return with_tail(g, convolve(g, x, window, g.pick(x.size(1), 16, 17, 24, 35)))


def partial_convolution(g, x):
    """Divides by the count of pixels that a mask has in each window, which must be exactly 0 where it has none."""
    require(x.rank == 4)
    window, channels, mask = same_window([3, 3]), g.pick(x.size(1), 16), g.input(x.shape, data.mask)
    counts = convolve(g, mask, window, channels, weights=np.ones)
    mean = g.op("Div", convolve(g, g.op("Mul", x, mask), window, channels), g.op("Add", counts, 1e-8))
    return g.op("Mul", mean, g.op("Cast", g.op("Greater", counts, 0.0), to=TensorProto.FLOAT))


def depthwise(g, x):
    x = with_tail(g, convolve(g, x, random_window(g, x), x.size(1) * g.pick(1, 1, 1, 2), x.size(1)))
    return with_tail(g, pointwise(g, x)) if g.chance(0.5) else x


def transposed_convolution(g, x):
    window, groups = random_window(g, x), some_groups(g, x) if g.chance(0.2) else 1
    if g.chance(0.4):
        tile = [g.pick(1, 2, 2, 3) for _ in window["strides"]]
        window = same_window(tile) | {"strides": tile, "pads": [0] * 2 * len(tile)}
    extra = [g.random.randrange(stride) if g.chance(0.2) else 0 for stride in window["strides"]]
    reach, strides, padding = columns(window)
    sizes = (x.shape[2:] - 1) * strides + reach - padding + np.array(extra)[:, None]
    require(sizes.min() > 0 and x.shape[2:].min() > 0)
    each = -(-some_channels(g, x, 1) // groups)
    weights = g.weights(x.size(1), each, *window["kernel_shape"], terms=x.size(1) // groups)
    bias = [g.weights(each * groups)] if g.chance(0.6) else []
    shape = shape_of(x.shape[0], each * groups, *sizes)
    y = g.op("ConvTranspose", x, weights, *bias, shape=shape, group=groups, output_padding=extra, **window)
    return with_tail(g, y)


def pool(g, x):
    window, kind = random_window(g, x), g.pick("MaxPool", "AveragePool")
    shape = windowed(x, window, x.shape[1])
    reach, strides, padding = columns(window)
    # A window that holds only padding has no defined result.
    require(max(window["dilations"]) == 1 or (x.shape[2:] >= reach).all())
    if kind == "AveragePool":
        window["count_include_pad"] = g.pick(0, 1)
    if max(window["dilations"]) == 1 and g.chance(0.3):
        window["ceil_mode"] = 1
        last = -(-(x.shape[2:] + padding - reach) // strides)
        require((last * strides < x.shape[2:] + np.array(window["pads"][: x.rank - 2])[:, None]).all())
        shape[2:] = last + 1
    return g.op(kind, x, shape=shape, **window)


def global_pool(g, x):
    require(3 <= x.rank <= 5 and x.shape[2:].min() > 0)
    return g.op(g.pick("GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool"), x, shape=x.resized(np.s_[2:], 1))


def excitation(g, x):
    squeezed = g.op("Relu", pointwise(g, global_pool(g, x)))
    return either_way(g, "Mul", x, g.op(g.pick("Sigmoid", "HardSigmoid"), pointwise(g, squeezed, x.size(1))))


def cheap_pointwise(g, x):
    require(x.rank == 4)
    match g.pick("resize", "concat", "mean"):
        case "resize":
            return with_tail(g, pointwise(g, resize(g, x)))
        case "concat":
            other = g.input(x.resized(1, data.channel_count(g)))
            joined = g.op("Concat", x, other, axis=1, shape=x.resized(1, x.size(1) + other.size(1)))
            return with_tail(g, pointwise(g, joined, g.pick(1, 3, 8)))
    return global_pool(g, pointwise(g, x, 2 * x.size(1) + g.pick(0, 3)))


def linear(g, x, width):
    y = g.op("MatMul", x, g.weights(x.size(-1), width, terms=x.size(-1)), shape=x.resized(-1, width))
    return either_way(g, "Add", y, g.weights(width)) if g.chance(0.7) else y


def dense(g, x):
    width = some_channels(g, x, -1)
    match g.pick("one", "one", "two", "wide", "column", "vector", "gemm", "tiny"):
        case "tiny":
            # Each step is in range, though the product of the scales is not.
            y = g.op("MatMul", g.op("Mul", x, 1e-25), g.weights(x.size(-1), width), shape=x.resized(-1, width))
            return g.op("Mul", g.op("Mul", y, 1e20), g.pick(1e5, 1e20))
        case "two":
            x = linear(g, x, data.channel_count(g))
        case "wide":
            # Past 3,072 terms a layer is oneDNN's.
            x = g.op("Relu", linear(g, x, g.pick(130, 1030, 3100)))
        case "column":
            x, width = g.op("Tanh", x), 1
        case "vector":
            return g.op("MatMul", x, g.weights(x.size(-1), terms=x.size(-1)), shape=x.shape[:-1])
        case "gemm" if x.rank == 2:
            flips = g.pick(0, 1)
            weights = g.weights(*(x.size(1), width)[:: -1 if flips else 1], terms=x.size(1))
            factors = {"alpha": g.pick(1.0, 0.5), "beta": g.pick(1.0, -2.0)}
            y = g.op("Gemm", x, weights, g.weights(width), shape=x.resized(1, width), transB=flips, **factors)
            return with_tail(g, y)
    return with_tail(g, linear(g, x, width))


def recurrent(g, x):
    require(x.rank == 3 and x.shape.min() > 0)
    (kind, gates), width = g.pick(("LSTM", 4), ("GRU", 3)), g.pick(1, 5, 16, 17)
    weights = [g.weights(1, gates * width, terms, terms=terms) for terms in (x.size(2), width)]
    bias = [g.weights(1, 2 * gates * width)] if g.chance(0.6) else []
    variant = {"linear_before_reset": g.pick(0, 1)} if kind == "GRU" else {}
    y = g.op(kind, x, *weights, *bias, hidden_size=width, shape=x.resized(2, width), **variant)
    return g.op("Squeeze", y, [1])


def swap_last(g, x):
    order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    return g.op("Transpose", x, perm=order, shape=x.shape[order])


def product(g, x):
    """Of two tensors, either of which may be transposed, and whose batches may broadcast."""
    require(x.rank >= 2)
    if g.chance(0.25):
        x = swap_last(g, x)
    batch = [row if g.chance(0.7) else 1 for row in x.shape[g.random.randint(0, x.rank - 2) : -2]]
    width = g.pick(x.shape[-1], data.channel_count(g), 130, [g.pick(0, 1, 5, 20) for _ in x.shape[-1]])
    if g.chance(0.5):
        right = swap_last(g, g.input(shape_of(*batch, width, x.shape[-1])))
    else:
        right = g.input(shape_of(*batch, x.shape[-1], width))
    return with_tail(g, g.op("MatMul", x, right, shape=x.resized(-1, width)))


STEPS = {
    convolution: 10,
    winograd: 10,
    partial_convolution: 1,
    depthwise: 6,
    transposed_convolution: 4,
    pool: 7,
    global_pool: 1,
    excitation: 1,
    cheap_pointwise: 4,
    dense: 7,
    product: 4,
    recurrent: 2,
}
