"""Attention, normalisations and reductions, as ops and as exporters spell them."""

import math

import numpy as np

from . import data
from .elementwise import either_way, with_tail
from .graph import require, shape_of
from .layers import linear, swap_last
from .movement import some_axis


def heads(g, x, count):
    width = x.size(2) // count
    split = g.op("Reshape", x, [0, 0, count, width], shape=shape_of(*x.shape[:2], count, width))
    return g.op("Transpose", split, perm=[0, 2, 1, 3], shape=split.shape[[0, 2, 1, 3]])


def score_bias(g, shape):
    """Some hide every key of a query."""
    hidden = g.pick(-np.inf, -1e4, -1e9, np.finfo(np.float32).min, -83)

    def make(_, sizes):
        is_seen = np.tri(*sizes[-2:], dtype=bool) if g.chance(0.4) else g.noise.random(sizes) < 0.7
        return np.broadcast_to(np.where(is_seen, 0, hidden), sizes).astype(np.float32)

    sizes = [*(row if g.chance(0.5) else 1 for row in shape[:-1]), shape[-1]]
    return g.input(shape_of(*sizes[g.pick(0, -2) :]), g.pick(make, make, data.activations))


def attend(g, q, k, v):
    scale, place = g.pick(1 / math.sqrt(q.size(-1)), 1.0, 4.0), g.pick("queries", "both", "scores", "divided", "op")
    shape = q.resized(-1, k.shape[-2])
    if place == "op" and q.rank == 4:
        bias = [g.input(shape[-2:])] if g.chance(0.4) else []
        return g.op("Attention", q, k, v, *bias, shape=q.resized(-1, v.shape[-1]), scale=scale)
    k = swap_last(g, k)
    if place in ("queries", "both"):
        q = g.op("Mul", q, scale)
    if place == "both":
        k = g.op("Mul", k, scale)
    scores = g.op("MatMul", q, k, shape=shape)
    if place in ("scores", "divided"):
        scores = g.op("Mul", scores, scale) if place == "scores" else g.op("Div", scores, 1 / scale)
    if g.chance(0.5):
        scores = either_way(g, "Add", scores, score_bias(g, shape))
    shares = g.op("Softmax", scores, axis=-1 if g.chance(0.95) else -2)
    if g.chance(0.2):
        shares = g.op("Where", g.op("IsNaN", shares), 0.0, shares)
    return g.op("MatMul", shares, v, shape=q.resized(-1, v.shape[-1]))


def attention(g, x):
    """On keys and values that are fed, as a decoder's cache is."""
    require(2 <= x.rank <= 4)
    if g.chance(0.3):
        return attend(g, x, x, x)
    length = [g.pick(1, 2, 7, 16, 33, 100) for _ in x.shape[0]] if g.chance(0.5) else g.pick(1, 3, 5, 17)
    batch = [row if g.chance(0.85) else 1 for row in x.shape[:-2]]
    keys, values = (g.input(shape_of(*batch, length, width)) for width in (x.size(-1), g.pick(x.size(-1), 5, 16)))
    return attend(g, x, keys, values)


def attention_layer(g, x):
    require(x.rank == 3 and x.shape.min() > 0)
    count = g.pick(1, 2, 3, 4)
    width = count * g.pick(1, 3, 4, 8, 16, 20)
    source = x if g.chance(0.7) else g.input(x.resized(1, [g.pick(1, 6, 30) for _ in x.shape[1]]))
    mixed = attend(g, *(heads(g, linear(g, each, width), count) for each in (x, source, source)))
    mixed = g.op("Transpose", mixed, perm=[0, 2, 1, 3], shape=mixed.shape[[0, 2, 1, 3]])
    joined = g.op("Reshape", mixed, [0, 0, -1], shape=x.resized(2, width))
    return g.op("Add", x, linear(g, joined, x.size(2))) if g.chance(0.7) else joined


def mean_of(g, x, axis):
    return g.op("ReduceMean", x, [axis], shape=x.resized(axis, 1))


def spelt_norm(g, x):
    width, epsilon = x.size(-1), g.pick(1e-5, 1e-12, 0.1)
    axis = -1 if g.chance(0.9) else some_axis(g, x)
    centred = g.op("Sub", x, mean_of(g, x, axis)) if g.chance(0.75) else x
    squares = g.op("Pow", centred, 2.0) if g.chance(0.5) else g.op("Mul", centred, centred)
    normal = g.op("Div", centred, g.op("Sqrt", either_way(g, "Add", mean_of(g, squares, axis), epsilon)))
    return either_way(g, "Add", either_way(g, "Mul", normal, g.weights(width)), g.weights(width))


def norm(g, x):
    match g.pick("layer", "layer", "rms", "instance", "group"):
        case "layer":
            axis = g.pick(-1, -1, -2)
            sizes = [x.size(each) for each in range(axis, 0)]
            y = g.op("LayerNormalization", x, *(g.weights(*sizes) for _ in range(g.pick(1, 2, 2))), axis=axis)
        case "rms":
            y = g.op("RMSNormalization", x, g.weights(x.size(-1)))
        case kind:
            require(x.rank >= 3 and x.shape.min() > 0)
            operands = x, g.weights(x.size(1)), g.weights(x.size(1))
            groups = g.pick(*(count for count in (1, 2, 3, 4) if x.size(1) % count == 0))
            if kind == "group":
                y = g.op("GroupNormalization", *operands, num_groups=groups)
            else:
                y = g.op("InstanceNormalization", *operands)
    return with_tail(g, y)


def softmax(g, x):
    return g.op(g.pick("Softmax", "Softmax", "LogSoftmax"), x, axis=some_axis(g, x))


def reduction(g, x):
    kind = "Reduce" + g.pick("Sum", "Sum", "Mean", "Mean", "Max", "Min", "L2", "L1", "SumSquare", "LogSumExp")
    axes, keeps = sorted({some_axis(g, x) % x.rank for _ in range(g.pick(1, 1, 2, 3))}), g.pick(0, 1, 1)
    shape = x.resized(axes, 1) if keeps else np.delete(x.shape, axes, axis=0)
    reduced = g.op(kind, x, axes, keepdims=keeps, shape=shape)
    return g.op(g.pick("Sub", "Div", "Mul"), x, reduced) if keeps and g.chance(0.5) else reduced


def running_sum(g, x):
    return g.op("CumSum", x, some_axis(g, x), exclusive=g.pick(0, 0, 1), reverse=g.pick(0, 0, 1))


STEPS = {attention: 6, attention_layer: 8, spelt_norm: 3, norm: 4, softmax: 2, reduction: 5, running_sum: 1}
