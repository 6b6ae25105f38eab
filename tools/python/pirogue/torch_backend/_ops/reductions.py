"""Reductions, sorts and scans."""

from collections.abc import Sequence

import torch

from ..._graph import Term
from .._lowering import Call, lowers
from .._terms import (
    Operand,
    Size,
    apply,
    cast,
    flatten,
    product,
    rank,
    require,
    size,
    size_list,
    squeeze,
    wide,
    widened,
)

aten = torch.ops.aten
Axes = Sequence[int] | int | None


def axes_of(x: Term, axes: Axes) -> list[int]:
    """No axes means all. A tensor of rank 0 takes 0 and -1, and has none."""
    named = [axes] if isinstance(axes, int) else axes or range(rank(x))
    return sorted(axis % rank(x) for axis in named) if rank(x) > 0 else []


def reduced(kind: str, x: Term, axes: Axes, keeps_axes: bool) -> Term:
    named = axes_of(x, axes)
    result = x.reduce(kind, named)
    return result if keeps_axes else squeeze(result, named)


def summand(c: Call, x: Term) -> Term:
    """PyTorch converts to the result's dtype before it totals."""
    return cast(c.term(x), "int64" if c.dtype == "bool" else wide(c.dtype))


def add_total(kind: str, whole: object, along_axes: object) -> None:
    lowers(whole)(lambda c, x, *_: reduced(kind, summand(c, x), None, False))
    lowers(along_axes)(lambda c, x, axes, keeps_axes, *_: reduced(kind, summand(c, x), axes, keeps_axes))


def add_extreme(kind: str) -> None:
    with_indices = getattr(aten, kind)

    @lowers(with_indices.default, getattr(aten, f"a{kind}").default)
    def extreme(c: Call, x: Term, axes: Axes = None, keeps_axes: bool = False) -> Term:
        return reduced(kind, x, axes, keeps_axes)

    @lowers(getattr(aten, f"arg{kind}").default)
    def index(c: Call, x: Term, axis: int | None, keeps_axes: bool) -> Term:
        if axis is None or rank(x) == 0:
            return apply("arg_reduce", flatten(x), kind=kind, axis=0).reshape(*[1] * (rank(x) if keeps_axes else 0))
        return squeeze(apply("arg_reduce", x, kind=kind, axis=axis), [] if keeps_axes else [axis])

    lowers(with_indices.dim)(lambda *arguments: (extreme(*arguments), index(*arguments)))


@lowers(aten.any.default, aten.any.dim, aten.any.dims)
def any_true(c: Call, x: Term, axes: Axes = None, keeps_axes: bool = False) -> Term:
    truths = cast(x, "bool")
    return truths if axes == [] else reduced("max", truths, axes, keeps_axes)


@lowers(aten.var_mean.correction)
def variance_and_mean(c: Call, x: Term, axes: Axes, correction: Operand | None, keeps_axes: bool) -> tuple[Term, Term]:
    x = widened(x)
    named = axes_of(x, axes)
    mean = x.reduce("mean", named)
    centred = x - mean
    count = c.term(product([size(x, axis) for axis in named]), x.dtype)
    freedom = apply("max", count - c.term(1 if correction is None else correction, x.dtype), 0)
    return reduced("sum", centred * centred, named, keeps_axes) / freedom, mean if keeps_axes else squeeze(mean, named)


@lowers(aten.var.correction)
def variance(c: Call, x: Term, axes: Axes, correction: Operand | None, keeps_axes: bool) -> Term:
    return variance_and_mean(c, x, axes, correction, keeps_axes)[0]


@lowers(aten._softmax.default)
def softmax(c: Call, x: Term, axis: int, *_: object) -> Term:
    return apply("softmax", c.term(x), axis=axis)


def add_scan(kind: str, op: object) -> None:
    @lowers(op)
    def scan(c: Call, x: Term, axis: int, *_: object) -> Term:
        return apply("scan", summand(c, x), kind=kind, axis=axis) if rank(x) > 0 else x


@lowers(aten.topk.default)
def top(c: Call, x: Term, count: Size, axis: int, largest: bool, *_: object) -> tuple[Term, ...]:
    require(rank(x) > 0, "its operand has rank 0")
    return c.graph.results("tensor.top_k", x, size_list(c.graph, [count]), axis=axis, largest=largest)


@lowers(aten.sort.default, aten.sort.stable)
def sort(c: Call, x: Term, *arguments: int) -> tuple[Term, ...]:
    axis, descending = arguments[-2:]
    return top(c, x, size(x, axis) if rank(x) > 0 else 1, axis, bool(descending))


add_total("sum", aten.sum.default, aten.sum.dim_IntList)
add_total("mean", aten.mean.default, aten.mean.dim)
add_total("prod", aten.prod.default, aten.prod.dim_int)
add_extreme("min")
add_extreme("max")
add_scan("sum", aten.cumsum.default)
add_scan("prod", aten.cumprod.default)
