"""Passing tensors between PyTorch and Pirogue, whose tensors are dense and row-major."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._sympy.functions import Max
from torch.utils.dlpack import to_dlpack

Order = tuple[int, ...]
FIRST_GPU = torch.device("cuda", 0)


def expression_of(number: object) -> Any:  # noqa: ANN401
    """A number as it is, or a symbolic one in SymPy's terms, where comparing it adds no guard to the graph."""
    return number.node.expr if isinstance(number, torch.SymInt | torch.SymFloat | torch.SymBool) else number


def unless_empty(size: object) -> Any:  # noqa: ANN401
    """PyTorch writes strides with max(1, n) for a size that may be 0, and some sizes with max(0, n)."""
    if not isinstance(size, torch.SymInt):
        return size
    expression = expression_of(size)
    return expression.replace(lambda e: e.func is Max and e.args[0] in (0, 1), lambda e: Max(*e.args[1:])).expand()


def memory_order(example: torch.Tensor) -> Order | None:
    """The axes from the outermost in memory to the innermost, unless the elements have gaps or overlap."""
    sizes, strides = ([unless_empty(n) for n in numbers] for numbers in (example.shape, example.stride()))
    if 0 in sizes:
        return tuple(range(len(sizes)))
    left = [axis for axis, size in enumerate(sizes) if size != 1]
    found: list[int] = []
    step: Any = 1
    while left:
        axis = next((axis for axis in left if strides[axis] == step), None)
        if axis is None:
            return None
        left.remove(axis)
        found.append(axis)
        step = step * sizes[axis]
        step = step if isinstance(step, int) else step.expand()
    return tuple(axis if size == 1 else found.pop() for axis, size in enumerate(sizes))


def inverse(order: Sequence[int]) -> Order:
    return tuple(order.index(axis) for axis in range(len(order)))


def capsule_of(tensor: torch.Tensor) -> object:
    """The tensor as Pirogue reads it. Its own `__dlpack__` is slower, and refuses one that requires a gradient."""
    return to_dlpack(tensor.resolve_neg().contiguous().cpu())


def capsule_in_place(tensor: torch.Tensor) -> object:
    """The same, but one on the first GPU stays there."""
    return to_dlpack(tensor.resolve_neg().contiguous()) if tensor.device == FIRST_GPU else capsule_of(tensor)


class Lent:
    """A tensor, for where Pirogue takes any array."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor = tensor

    def __dlpack__(self) -> object:
        return capsule_of(self._tensor)
