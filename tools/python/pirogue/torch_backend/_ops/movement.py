"""Ops that reshape, cut, join or pad."""

import sys

import torch

from ..._graph import Term
from .._exchange import expression_of, inverse, memory_order
from .._lowering import Call, example_of, lowers
from .._terms import (
    Operand,
    Size,
    along,
    apply,
    broadcast,
    cut,
    filled,
    fixed,
    flatten,
    gather,
    iota,
    known_shape,
    put,
    rank,
    require,
    reshape,
    select,
    shape,
    size,
    size_list,
    squeeze,
    term_of,
    transpose,
    unsqueeze,
)

aten = torch.ops.aten
TO_THE_END = sys.maxsize


@lowers(aten.view.default, aten._unsafe_view.default)
def view(c: Call, x: Term, sizes: list[Size]) -> Term:
    return reshape(x, sizes)


@lowers(aten.as_strided.default)
def restride(c: Call, x: Term, sizes: list[Size], _: object, offset: Size | None) -> Term:
    """Decompositions write some reshapes so. Any other use reads memory, of which a term knows nothing."""
    examples = example_of(c.node.args[0]), example_of(c.node)
    are_row_major = all(memory_order(each) == tuple(range(each.dim())) for each in examples)
    before, after = (expression_of(each.numel()) for each in examples)
    require(offset is None and are_row_major and before == after, "it is more than a reshape")
    return reshape(x, sizes)


@lowers(aten.permute.default)
def permute(c: Call, x: Term, order: list[int]) -> Term:
    return transpose(x, [axis % rank(x) for axis in order])


@lowers(aten.expand.default)
def expand(c: Call, x: Term, sizes: list[Size], *_: object) -> Term:
    return broadcast(x, [1 if isinstance(each, int) and each == -1 else each for each in sizes])


@lowers(aten.unsqueeze.default)
def add_axis(c: Call, x: Term, axis: int) -> Term:
    return unsqueeze(x, [axis])


@lowers(aten.squeeze.dims)
def drop_axes(c: Call, x: Term, axes: list[int]) -> Term:
    return squeeze(x, [axis for axis in axes if rank(x) > 0 and known_shape(x)[axis] == 1])


@lowers(aten.select.int)
def select_one(c: Call, x: Term, axis: int, index: Size) -> Term:
    return gather(x, index, axis)


@lowers(aten.slice.Tensor)
def slice_axis(c: Call, x: Term, axis: int, start: Size | None, end: Size | None, step: Size) -> Term:
    return cut(x, axis, 0 if start is None else start, TO_THE_END if end is None else end, fixed(step, "its step"))


@lowers(aten.split_with_sizes.default)
def split(c: Call, x: Term, sizes: list[Size], axis: int) -> list[Term]:
    parts = []
    start: Size = 0
    for each in sizes:
        parts.append(cut(x, axis, start, start + each))
        start = start + each
    return parts


@lowers(aten.flip.default)
def flip(c: Call, x: Term, axes: list[int]) -> Term:
    for axis in axes if rank(x) > 0 else []:
        x = cut(x, axis, -1, -TO_THE_END, -1)
    return x


@lowers(aten.unfold.default)
def windows(c: Call, x: Term, axis: int, length: Size, step: Size) -> Term:
    require(rank(x) > 0, "its operand has rank 0")
    axis %= rank(x)
    starts = iota(c.graph, (size(x, axis) - length) // step + 1) * step
    taken = gather(x, unsqueeze(starts, [1]) + iota(c.graph, length), axis)
    return transpose(taken, [*(each for each in range(rank(taken)) if each != axis + 1), axis + 1])


class Diagonal:
    """Its indices in `x` with the two axes brought to the end and made one."""

    def __init__(self, x: Term, offset: Size, *axes: int) -> None:
        last = [axis % rank(x) for axis in axes]
        self.order = [axis for axis in range(rank(x)) if axis not in last] + last
        self.moved = transpose(x, self.order)
        rows, columns = (term_of(x.graph, size(x, axis)) for axis in last)
        row, column = at_least_zero(0 - offset), at_least_zero(offset)
        count = at_least_zero(apply("min", rows - row, columns - column))
        self.indices = iota(x.graph, count) * (columns + 1) + (row * columns + column)


@lowers(aten.diagonal.default)
def diagonal(c: Call, x: Term, offset: Size, *axes: int) -> Term:
    line = Diagonal(x, offset, *axes)
    return gather(flatten(line.moved, -2), line.indices, -1)


@lowers(aten.diagonal_scatter.default)
def write_diagonal(c: Call, x: Term, part: Term, offset: Size, *axes: int) -> Term:
    line = Diagonal(x, offset, *axes)
    written = apply("scatter", flatten(line.moved, -2), line.indices, c.term(part), axis=-1)
    return transpose(reshape(written, shape(line.moved)), inverse(line.order))


@lowers(aten.cat.default)
def concatenate(c: Call, parts: list[Term], axis: int) -> Term:
    # An empty vector may be joined to a tensor of any rank.
    return apply("concat", *(c.term(part) for part in parts if rank(part) == example_of(c.node).dim()), axis=axis)


@lowers(aten.repeat.default)
def repeat(c: Call, x: Term, counts: list[Size]) -> Term:
    x = unsqueeze(x, range(len(counts) - rank(x)))
    pairs = list(zip(counts, shape(x), strict=True))
    repeated = broadcast(unsqueeze(x, range(0, 2 * len(counts), 2)), [each for pair in pairs for each in pair])
    return reshape(repeated, [count * length for count, length in pairs])


@lowers(aten.slice_scatter.default)
def write_slice(c: Call, x: Term, part: Term, axis: int, start: Size | None, end: Size | None, step: Size) -> Term:
    bounds = (
        size_list(c.graph, [each]) for each in (0 if start is None else start, TO_THE_END if end is None else end)
    )
    return apply("update_slice", x, c.term(part), *bounds, axes=[axis % rank(x)], steps=[fixed(step, "its step")])


@lowers(aten.select_scatter.default)
def write_one(c: Call, x: Term, part: Term, axis: int, index: Size) -> Term:
    axis %= rank(x)
    if c.node.args[0].target is not aten.full.default:
        return put(x, index, c.term(part), axis)
    # This is the gradient of a select. As a choice it fuses with the sum of such gradients, and no zeros are stored.
    indices = iota(c.graph, size(x, axis))
    return select(along(indices == gather(indices, index), axis, rank(x)), unsqueeze(c.term(part), [axis]), x)


@lowers(aten.constant_pad_nd.default)
def pad(c: Call, x: Term, amounts: list[Size], value: Operand) -> Term:
    def margin(axis: int, amount: Size) -> list[Term]:
        if isinstance(amount, int) and amount <= 0:
            return []
        sizes = shape(x)
        sizes[axis] = at_least_zero(amount)
        return [filled(c.graph, sizes, value, c.dtype)]

    for pair, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        axis = -1 - pair
        x = apply("concat", *margin(axis, before), x, *margin(axis, after), axis=axis)
        # A negative amount crops.
        x = cut(x, axis, at_least_zero(0 - before), size(x, axis) - at_least_zero(0 - after))
    return x


def at_least_zero(amount: Size) -> Size:
    return apply("max", amount, 0) if isinstance(amount, Term) else max(amount, 0)
