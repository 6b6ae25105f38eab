"""The numbers that are fed, and the weights."""

import math

import numpy as np


def sprinkled(g, array, values):
    """Only a few, so that it shows where they spread."""
    for _ in range(g.pick(1, 1, 2, 3) if array.size else 0):
        array.flat[g.random.randrange(array.size)] = g.pick(*values)
    return array


def mask(g, shape):
    """Ones with a hole that is wider than a window."""
    ones = np.ones(shape, np.float32)
    ones[(..., *(slice(g.random.randint(0, size // 2), size // 2 + size // 3 + 1) for size in shape[-2:]))] = 0
    return ones


def activations(g, shape):
    normal = np.asarray(g.noise.standard_normal(shape, np.float32))
    kinds = {
        lambda: normal: 12,
        lambda: sprinkled(g, normal, [np.nan]): 3,
        lambda: sprinkled(g, normal, [np.inf, -np.inf]): 2,
        lambda: sprinkled(g, normal, [1e9, -1e9, 1e4, -9999, 1e18, 1e36, 1e-30, -0.0]): 2,
        lambda: normal * g.pick(1e-6, 30, 1e3): 2,
        lambda: normal + g.pick(-100, 5, 300): 1,
        lambda: np.round(normal * 2): 1,
        lambda: mask(g, shape): 1,
    }
    return np.asarray(g.random.choices(list(kinds), list(kinds.values()))[0](), np.float32)


def integers(g, shape, dtype):
    limits = np.iinfo(dtype)
    small = np.asarray(g.noise.integers(max(limits.min, -9), 10, shape), dtype)
    return sprinkled(g, small, [limits.min + 1, limits.max, limits.max // 3]) if g.chance(0.3) else small


def weights(g, shape, terms):
    normal = g.noise.standard_normal(shape, np.float32)
    kinds = {
        lambda: normal / math.sqrt(terms): 16,
        lambda: np.maximum(normal, 0) / terms: 1,
        lambda: np.round(normal): 1,
        lambda: np.ones(shape): 1,
    }
    return np.asarray(g.random.choices(list(kinds), list(kinds.values()))[0](), np.float32)


def channel_count(g):
    """On and beside the widths of vectors and tiles."""
    return g.pick(1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 16, 17, 24, 31, 32, 33, 48, 49, 65)
