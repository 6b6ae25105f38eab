"""Short ways to write `tensor` ops. A size is an integer where it is known, and else a term of rank 0."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

import numpy as np

from .._graph import Graph, Term

Size = int | Term
Operand = Term | float
HALVES = "float16", "bfloat16"


class UnsupportedError(Exception):
    """Pirogue cannot give this use of an op its whole meaning."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise UnsupportedError(otherwise)


def fixed(number: Operand, what: str) -> int:
    if not isinstance(number, int):
        raise UnsupportedError(f"{what} is symbolic")
    return number


def apply(name: str, *operands: Operand, **attributes: object) -> Term:
    graph = next(each.graph for each in operands if isinstance(each, Term))
    return graph.op(f"tensor.{name}", *operands, **attributes)


def is_float(dtype: str) -> bool:
    return "float" in dtype


def wide(dtype: str) -> str:
    """The dtype in which PyTorch computes with `dtype`."""
    return "float32" if dtype in HALVES else dtype


def cast(x: Term, dtype: str) -> Term:
    if x.dtype == dtype:
        return x
    if dtype == "bool":
        return x != 0
    if is_float(x.dtype) and dtype == "uint8":
        x = x.astype("int64")  # PyTorch wraps a negative number.
    return x.astype(dtype)


def widened(x: Term) -> Term:
    return cast(x, wide(x.dtype))


def term_of(graph: Graph, value: Operand, dtype: str | None = None) -> Term:
    """Without `dtype`, a number keeps all that Python holds of it."""
    if not isinstance(value, Term):
        require(isinstance(value, int | float), f"it is given a {type(value).__name__}")
        if dtype is not None and "int" in dtype:
            require(np.iinfo(dtype).min <= value <= np.iinfo(dtype).max, f"{value} does not fit {dtype}")
        value = graph.constant(np.array(value))
    return value if dtype is None else cast(value, dtype)


def known_shape(x: Term) -> tuple[int | None, ...]:
    if x.shape is None:
        raise UnsupportedError("a rank is not known")
    return x.shape


def rank(x: Term) -> int:
    return len(known_shape(x))


def size(x: Term, axis: int) -> Size:
    known = known_shape(x)[axis]
    return known if known is not None else gather(apply("shape", x), axis)


def shape(x: Term) -> list[Size]:
    return [size(x, axis) for axis in range(rank(x))]


def product(sizes: Sequence[Size]) -> Size:
    return functools.reduce(operator.mul, sizes, 1)


def size_list(graph: Graph, sizes: Sequence[Size]) -> Term:
    if not any(isinstance(each, Term) for each in sizes):
        return graph.constant(np.array(sizes, np.int64))
    return apply("concat", *(term_of(graph, each).reshape(1) for each in sizes))


def reshape(x: Term, sizes: Sequence[Size]) -> Term:
    return apply("reshape", x, size_list(x.graph, sizes))


def flatten(x: Term, first: int = 0, last: int = -1) -> Term:
    return apply("flatten", x, first=first, last=last)


def broadcast(x: Term, sizes: Sequence[Size]) -> Term:
    return apply("broadcast", x, size_list(x.graph, sizes))


def filled(graph: Graph, sizes: Sequence[Size], value: Operand, dtype: str) -> Term:
    return broadcast(term_of(graph, value, dtype), sizes)


def transpose(x: Term, order: Sequence[int]) -> Term:
    return x if list(order) == sorted(order) else apply("transpose", x, perm=list(order))


def squeeze(x: Term, axes: Sequence[int]) -> Term:
    return apply("squeeze", x, axes=list(axes)) if axes else x


def unsqueeze(x: Term, axes: Sequence[int]) -> Term:
    return apply("unsqueeze", x, axes=list(axes)) if axes else x


def along(line: Term, axis: int, count: int) -> Term:
    """`line` laid on one of `count` axes, to broadcast over the others."""
    return unsqueeze(line, range(1, count - axis))


def iota(graph: Graph, count: Size) -> Term:
    return apply("iota", size_list(graph, [count]))


def gather(x: Term, indices: Size, axis: int = 0) -> Term:
    """A negative index counts from the end."""
    return apply("gather", x, term_of(x.graph, indices), axis=axis)


def take(x: Term, indices: Term, axis: int = 0) -> Term:
    """A negative index is an error."""
    return apply("gather", x, indices, axis=axis, negative_wraps=False)


def cut(x: Term, axis: int, start: Size, end: Size, step: int = 1) -> Term:
    return apply("slice", x, size_list(x.graph, [start]), size_list(x.graph, [end]), axes=[axis], steps=[step])


def put(x: Term, index: Size, part: Term, axis: int = 0) -> Term:
    """`x`, with `part` at one index on an axis."""
    bound = size_list(x.graph, [index])
    return apply("update_slice", x, part, bound, bound, axes=[axis], steps=[1], indexed=[axis])


def select(condition: Term, then: Operand, otherwise: Operand) -> Term:
    return apply("select", condition, then, otherwise)


def is_nan(x: Term) -> Term:
    return x != x


def checked(x: Term, holds: Term, message: str) -> Term:
    return apply("check", x, holds, message=message)
