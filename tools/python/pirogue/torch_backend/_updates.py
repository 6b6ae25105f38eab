"""The `copy_` ops with which AOTAutograd ends a graph that mutates its inputs, as `optimizer.step()` does."""

from collections.abc import Callable

import torch
from torch import fx
from torch.fx import Node

from ._exchange import memory_order
from ._lowering import DTYPES, example_of, fixed_size

aten = torch.ops.aten


def is_update(node: Node) -> bool:
    return node.target is aten.copy_.default and node.args[0].op == "placeholder"


def can_be_state(node: Node) -> bool:
    """A state variable has one fixed type, and is dense."""
    target, value = (example_of(each) for each in node.args[:2])
    return (
        all(isinstance(each, torch.Tensor) and each.layout is torch.strided for each in (target, value))
        and all(each.device.type == "cpu" and not each.is_nested and not each.is_neg() for each in (target, value))
        and all(fixed_size(size) is not None for size in (*target.shape, *value.shape))
        and (target.shape, target.dtype) == (value.shape, value.dtype)
        and target.dtype in DTYPES
        and memory_order(target) is not None
    )


def updates_in_place(graph: fx.Graph, may_change: Callable[[Node], bool]) -> list[Node]:
    """Those of the last updates that Pirogue can make in the inputs' own memory. The others are moved after them."""
    last: list[Node] = []
    while is_update(before := (last[-1] if last else graph.output_node()).prev):
        last.append(before)
    last.reverse()
    chosen = [node for node in last if not node.users and can_be_state(node) and may_change(node.args[0])]
    for node in last:
        if node not in chosen:
            graph.output_node().prepend(node)
    return chosen
