"""A part of an FX graph as one compiled model."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import torch
from torch.fx import Node
from torch.utils.dlpack import to_dlpack

from .._core import DLPackCaller
from .._graph import Graph
from .._options import Options
from ._exchange import FIRST_GPU, Order, capsule_in_place, capsule_of, memory_order
from ._lowering import Lowering, dtype_of, example_of, is_scalar
from ._terms import term_of, transpose
from ._updates import is_update

# `torch.from_dlpack` takes longer to find that it has a capsule than to convert it.
from_capsule = torch._C._from_dlpack


def order_of(node: Node) -> Order:
    """How a tensor's axes must be permuted to pass it with no copy. Empty if they need not."""
    example = example_of(node)
    order = None if is_scalar(example) else memory_order(example)
    return () if order is None or list(order) == sorted(order) else order


def sender(node: Node, send: Callable[[torch.Tensor], object]) -> Callable[[Any], object]:
    if is_scalar(example_of(node)):
        dtype = np.dtype(dtype_of(example_of(node)))
        return lambda number: np.array(number, dtype)
    order = order_of(node)
    return (lambda tensor: send(tensor.permute(order))) if order else send


def receiver(node: Node, comes_on_gpu: bool) -> Callable[[object], object]:
    example = example_of(node)
    if is_scalar(example):
        return lambda capsule: from_capsule(capsule).item()
    device = example.device
    is_there = device == FIRST_GPU if comes_on_gpu else device.type == "cpu"
    return from_capsule if is_there else lambda capsule: from_capsule(capsule).to(device)


def is_on_gpu(node: Node) -> bool:
    return not is_scalar(example_of(node)) and example_of(node).device == FIRST_GPU


class Segment:
    """Computes `outputs` from `inputs` by the nodes of `body`, which are in order.

    An input that `body` updates is a state variable, which lives in PyTorch's tensor for the time of a call.
    """

    def __init__(
        self, inputs: Sequence[Node], body: Collection[Node], outputs: Sequence[Node], options: Options
    ) -> None:
        lowering = Lowering(Graph(**options))
        self._stays_on_gpu = options.get("device") in ("cuda", "cuda:0") and any(map(is_on_gpu, [*inputs, *outputs]))
        send = capsule_in_place if self._stays_on_gpu else capsule_of
        updated = {node.args[0] for node in body if is_update(node)}
        values: dict[Node, Any] = {}
        variables = {}
        self._senders, self._lenders = {}, {}
        # Tensors come first, since a number that is one of their sizes need not be passed.
        for position, node in sorted(enumerate(inputs), key=lambda pair: is_scalar(example_of(pair[1]))):
            values[node] = lowering.known(node)
            if node in updated:
                variables[node], values[node] = lowering.variable(node.name, example_of(node), order_of(node))
                self._lenders[node.name] = position, sender(node, to_dlpack)
            elif values[node] is None:
                values[node] = lowering.input(node.name, example_of(node), order_of(node))
                self._senders[node.name] = position, sender(node, send)
        for node in body:
            if is_update(node):
                target, value = node.args[:2]
                lowering.graph.update(variables[target], transpose(values[value], order_of(target)))
            else:
                values[node] = lowering.lower(node, values.__getitem__)
        results = {
            f"result{position}": transpose(term_of(lowering.graph, values[node]), order_of(node))
            for position, node in enumerate(outputs)
        }
        self.model = lowering.graph.compile(results)
        self._seed_count = len(lowering.seeds)
        # A result gets the strides that PyTorch traced, on which the views after it and AOTAutograd rely.
        self._caller = DLPackCaller(
            self.model._compiled, [*self._senders, *lowering.seeds], [*self._lenders], [*map(order_of, outputs)]
        )
        self._receivers = [receiver(node, self._stays_on_gpu) for node in outputs]

    def run(self, *inputs: torch.Tensor | float) -> list[object]:
        feed = [send(inputs[position]) for position, send in self._senders.values()]
        if self._seed_count:
            feed += map(np.array, torch.empty(self._seed_count, dtype=torch.int64, device="cpu").random_().numpy())
        lent = [lend(inputs[position]) for position, lend in self._lenders.values()]
        stream = torch.cuda.current_stream(FIRST_GPU).cuda_stream if self._stays_on_gpu else None
        capsules = self._caller.run(feed, lent, stream)
        return [receive(capsule) for receive, capsule in zip(self._receivers, capsules, strict=True)]
