"""Ops that read or write where index tensors say."""

from collections.abc import Sequence

import torch

from ..._graph import Term
from .._exchange import inverse
from .._lowering import Call, lowers
from .._terms import (
    Operand,
    apply,
    cast,
    flatten,
    rank,
    require,
    reshape,
    select,
    shape,
    take,
    transpose,
    unsqueeze,
    widened,
)

aten = torch.ops.aten
MASKS = "bool", "uint8"


def scattered(op: str, kind: str, x: Term, indices: Term, updates: Term, axis: int = 0) -> Term:
    require(kind == "set" or x.dtype != "bool", "it combines bools")
    x = x if kind == "set" else widened(x)
    return apply(op, x, indices, cast(updates, x.dtype), kind=kind, axis=axis, negative_wraps=False)


class AdvancedIndex:
    """`x[indices]`, as rows of `x` with the indexed axes brought to the front and made one."""

    def __init__(self, x: Term, indices: Sequence[Term | None]) -> None:
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        require(all(index.dtype not in MASKS for index in given.values()), "it is indexed by a mask")
        axes = list(given)
        self.order = axes + [axis for axis in range(rank(x)) if axis not in given]
        self.moved = transpose(x, self.order)
        self.rows = flatten(self.moved, 0, len(axes) - 1)
        self.flat = apply("ravel_indices", self.moved, *given.values())
        # The indices' axes stand where the indexed ones did if those are neighbours, and else at the front.
        before = axes[0] if axes[-1] - axes[0] + 1 == len(axes) else 0
        own, total = rank(self.flat), rank(self.flat) + rank(self.rows) - 1
        self.result_order = [*range(own, own + before), *range(own), *range(own + before, total)]


@lowers(aten.index.Tensor)
def read_indexed(c: Call, x: Term, indices: list[Term | None]) -> Term:
    index = AdvancedIndex(x, indices)
    return transpose(take(index.rows, index.flat), index.result_order)


@lowers(aten.index_put.default)
def write_indexed(c: Call, x: Term, indices: list[Term | None], values: Term, accumulates: bool) -> Term:
    mask = indices[0]
    if len(indices) == 1 and mask is not None and mask.dtype == "bool" and rank(values) == 0 and not accumulates:
        return select(unsqueeze(mask, range(rank(mask), rank(x))), c.term(values), x)
    index = AdvancedIndex(x, indices)
    values = transpose(unsqueeze(values, range(len(index.result_order) - rank(values))), inverse(index.result_order))
    rows = scattered("scatter", "sum" if accumulates else "set", index.rows, index.flat, values)
    return transpose(reshape(rows, shape(index.moved)), inverse(index.order))


@lowers(aten.embedding.default)
def embed(c: Call, weight: Term, indices: Term, *_: object) -> Term:
    return take(weight, indices)


@lowers(aten.index_select.default)
def select_along(c: Call, x: Term, axis: int, indices: Term) -> Term:
    return take(x, flatten(indices), axis)


@lowers(aten.gather.default)
def gather(c: Call, x: Term, axis: int, indices: Term, *_: object) -> Term:
    return apply("gather_elements", x, indices, axis=axis, negative_wraps=False)


@lowers(aten.scatter.src, aten.scatter.value)
def scatter(c: Call, x: Term, axis: int, indices: Term, source: Operand) -> Term:
    return scattered("scatter_elements", "set", x, indices, c.term(source), axis)


@lowers(aten.scatter_add.default)
def scatter_add(c: Call, x: Term, axis: int, indices: Term, source: Term) -> Term:
    return scattered("scatter_elements", "sum", x, indices, source, axis)
