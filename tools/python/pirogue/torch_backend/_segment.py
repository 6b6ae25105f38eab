"""A part of an FX graph as one compiled model."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch.fx import Node

from .._graph import Graph
from .._options import Options
from ._exchange import Lent, Order, inverse, memory_order, to_torch
from ._lowering import Lowering, example_of, is_scalar
from ._terms import term_of, transpose


def order_of(node: Node) -> Order | None:
    """How a tensor's axes must be permuted to pass it with no copy, if they must."""
    example = example_of(node)
    order = None if is_scalar(example) else memory_order(example)
    return None if order is None or list(order) == sorted(order) else order


def sender(node: Node) -> Callable[[Any], object]:
    if is_scalar(example_of(node)):
        return lambda number: number
    order = order_of(node)
    return Lent if order is None else lambda tensor: Lent(tensor.permute(order))


def receiver(node: Node) -> Callable[[NDArray[Any]], object]:
    """Gives a result the strides that PyTorch traced, on which the views after it and AOTAutograd rely."""
    example = example_of(node)
    if is_scalar(example):
        return lambda array: array.item()
    order, dtype, device = order_of(node), example.dtype, example.device
    back = order and inverse(order)
    return lambda array: to_torch(array.transpose(back) if back else array, dtype, device)


class Segment:
    """Computes `outputs` from `inputs` by the nodes of `body`, which are in order."""

    def __init__(
        self, inputs: Sequence[Node], body: Collection[Node], outputs: Sequence[Node], options: Options
    ) -> None:
        lowering = Lowering(Graph(**options))
        values: dict[Node, Any] = {}
        self._senders = []
        # Tensors come first, since a number that is one of their sizes need not be passed.
        for position, node in sorted(enumerate(inputs), key=lambda pair: is_scalar(example_of(pair[1]))):
            values[node] = lowering.known(node)
            if values[node] is None:
                values[node] = lowering.input(node.name, example_of(node), order_of(node))
                self._senders.append((node.name, position, sender(node)))
        for node in body:
            values[node] = lowering.lower(node, values.__getitem__)
        results = {
            f"result{position}": transpose(term_of(lowering.graph, values[node]), order_of(node) or ())
            for position, node in enumerate(outputs)
        }
        self.model = lowering.graph.compile(results)
        self._seeds = lowering.seeds
        self._receivers = [receiver(node) for node in outputs]

    def run(self, *inputs: torch.Tensor | float) -> list[object]:
        feed = {name: send(inputs[position]) for name, position, send in self._senders}
        if self._seeds:
            seeds = torch.empty(len(self._seeds), dtype=torch.int64, device="cpu").random_()
            feed.update(zip(self._seeds, seeds.numpy(), strict=True))
        arrays = self.model.run(feed)
        return [receive(array) for receive, array in zip(self._receivers, arrays, strict=True)]
