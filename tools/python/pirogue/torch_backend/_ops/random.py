"""Random ops. Each element is a function of a seed and of its own index, so it fuses like any element-wise op."""

import math

import torch

from ..._arrays import dtype_named
from ..._graph import Term
from .._lowering import Call, lowers
from .._terms import Operand, Size, along, apply, cast, checked, iota, product, require, select, shape, wide, widened

aten = torch.ops.aten

# An f64 has 53 random bits, so no integer of a range up to this is noticeably likelier than another.
LARGEST_RANGE = 2**32


def uniform(c: Call, sizes: list[Size], dtype: str) -> Term:
    """In [0, 1), from a seed of its own."""
    index = c.term(0, "int64")
    for axis, size in enumerate(sizes):
        index = index + along(iota(c.graph, size) * product(sizes[axis + 1 :]), axis, len(sizes))
    return apply("counter_uniform", c.lowering.new_seed(), index, dtype=dtype_named(dtype))


def normal(c: Call, sizes: list[Size]) -> Term:
    """By the Box-Muller transform."""
    radius, angle = (uniform(c, sizes, wide(c.dtype)) for _ in range(2))
    return apply("sqrt", -2 * apply("log", 1 - radius)) * apply("cos", 2 * math.pi * angle)


def integers(c: Call, low: Size, high: Size, sizes: list[Size]) -> Term:
    require(isinstance(low, int) and isinstance(high, int), "its bounds are symbolic")
    require(0 < high - low <= LARGEST_RANGE, "its range is empty, or has more than 2^32 numbers")
    return cast(uniform(c, sizes, "float64") * (high - low), "int64") + low


def happens(c: Call, x: Term, chance: Operand) -> Term:
    dtype = "float64" if x.dtype == "float64" else "float32"
    return uniform(c, shape(x), dtype) < c.term(chance, dtype)


lowers(aten.rand.default)(lambda c, sizes, *_: uniform(c, sizes, c.dtype))
lowers(aten.rand_like.default)(lambda c, x, *_: uniform(c, shape(x), c.dtype))
lowers(aten.randn.default)(lambda c, sizes, *_: normal(c, sizes))
lowers(aten.randn_like.default)(lambda c, x, *_: normal(c, shape(x)))
lowers(aten.randint.default)(lambda c, high, sizes, *_: integers(c, 0, high, sizes))
lowers(aten.randint.low)(lambda c, low, high, sizes, *_: integers(c, low, high, sizes))
lowers(aten.randint_like.default)(lambda c, x, high, *_: integers(c, 0, high, shape(x)))
lowers(aten.randint_like.low_dtype)(lambda c, x, low, high, *_: integers(c, low, high, shape(x)))


@lowers(aten.uniform.default)
def between(c: Call, x: Term, low: Operand, high: Operand, *_: object) -> Term:
    first, last = (c.term(each, wide(c.dtype)) for each in (low, high))
    return first + (last - first) * c.term(uniform(c, shape(x), c.dtype), wide(c.dtype))


@lowers(aten.normal_functional.default)
def around(c: Call, x: Term, mean: Operand, deviation: Operand, *_: object) -> Term:
    return normal(c, shape(x)) * c.term(deviation, wide(c.dtype)) + c.term(mean, wide(c.dtype))


@lowers(aten.bernoulli.default)
def bernoulli(c: Call, chances: Term, *_: object) -> Term:
    return happens(c, chances, checked(chances, (chances >= 0) & (chances <= 1), "a probability is not in [0, 1]"))


@lowers(aten.bernoulli.p)
def bernoulli_of_one_chance(c: Call, x: Term, chance: Operand, *_: object) -> Term:
    return happens(c, x, chance)


@lowers(aten.native_dropout.default)
def dropout(c: Call, x: Term, rate: Operand, is_training: bool | None) -> tuple[Term, Term]:
    chance = c.term(1, "float64") - c.term(0 if is_training is False else rate, "float64")
    is_kept, scale = happens(c, x, chance), select(chance == 0, 0, 1 / chance)
    # A product, as in eager mode, where a NaN that is dropped stays one.
    return widened(x) * c.term(is_kept, wide(c.dtype)) * c.term(scale, wide(c.dtype)), is_kept
