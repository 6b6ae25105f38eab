"""Dividing an FX graph between Pirogue and PyTorch.

The graph becomes a few turns. In even ones PyTorch runs the ops that Pirogue declined, in their order. Each odd one is
a compiled segment. Views and arithmetic on sizes belong to no turn: whichever side needs one works it out again. So a
view that leaves the graph shares memory as it would in eager mode, and a transposed weight is never copied.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Iterable

import torch
from torch import fx
from torch.fx import GraphModule, Node

from .._core import Error
from .._graph import Graph
from .._options import Options
from ._exchange import memory_order
from ._fallbacks import record_fallback
from ._lowering import Lowering, attribute_of, example_of, fixed_size, is_scalar
from ._segment import Segment
from ._terms import UnsupportedError
from ._updates import is_update, updates_in_place

aten = torch.ops.aten
CONTROL_FLOW = torch.ops.higher_order.cond, torch.ops.higher_order.while_loop


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return node.target is aten._unsafe_view.default or getattr(node.target, "is_view", False)


def has_declined_view(node: Node, declined: Collection[Node]) -> bool:
    """Pirogue takes such a view as an input, and does not know that it shares the memory of `node`."""
    return any(is_view(user) and (user in declined or has_declined_view(user, declined)) for user in node.users)


def writes_in_place(node: Node) -> bool:
    """A graph may at its end, and a backward one where a custom gradient updates a buffer."""
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def is_bookkeeping(node: Node) -> bool:
    """Assertions, arithmetic on sizes and copies into inputs are not worth naming."""
    is_assertion = isinstance(node.target, torch._ops.OpOverload) and not node.target._schema.returns
    return is_assertion or is_scalar(example_of(node)) or is_update(node)


def is_subgraph(node: Node) -> bool:
    return node.op == "get_attr" and isinstance(attribute_of(node), GraphModule)


def declined_nodes(graph: fx.Graph, options: Options) -> dict[Node, str]:
    """Tries each rule on a graph that is thrown away, and gives the reason for each node that has none or fails it."""
    trial = Lowering(Graph(**options))
    values: dict[Node, object] = {}
    declined = {}

    def stand_in(node: Node) -> object:
        if node not in values:
            known = trial.known(node)
            if known is not None:
                return known
            values[node] = attribute_of(node) if is_subgraph(node) else trial.input(node.name, example_of(node))
        return values[node]

    for node in graph.nodes:
        if node.target is operator.getitem:
            if node.args[0] in declined or node.args[0].op != "call_function":
                declined[node] = ""
        elif node.op == "call_function":
            try:
                trial.lower(node, stand_in)
            except (Error, UnsupportedError) as error:
                declined[node] = str(error)
    return declined


class Partition:
    def __init__(self, graph: fx.Graph, declined: Iterable[Node], updates: Collection[Node]) -> None:
        declined = set(declined)
        self.free: set[Node] = set()
        """The nodes that either side may compute."""
        self.turn: dict[Node, int] = {}
        latest = latest_in_pytorch = latest_write = 0
        for node in graph.nodes:
            turn = max([latest_write, *(self.turn[each] for each in node.all_input_nodes)])
            if node in updates:  # They come after all that reads the old values, and share a segment.
                turn = latest
            elif writes_in_place(node):  # No op may move across it.
                turn = latest_write = latest + latest % 2
            if node.op == "output":
                turn = max(turn, latest)
            if node in declined or node.op == "output":
                turn = latest_in_pytorch = max(turn + turn % 2, latest_in_pytorch)
            elif is_subgraph(node):
                self.free.add(node)
            elif node.op == "call_function":
                if (node.target is not operator.getitem and is_scalar(example_of(node))) or is_view(node):
                    self.free.add(node)
                else:
                    turn |= 1
            self.turn[node], latest = turn, max(turn, latest)
        self.turns: list[list[Node]] = [[] for _ in range(latest_in_pytorch + 2)]
        for node, turn in self.turn.items():
            if node not in self.free:
                self.turns[turn].append(node)
        self.exported = {
            each
            for turn, nodes in enumerate(self.turns)
            for each in self.reach(nodes)
            if each not in self.free and self.turn[each] % 2 == 1 and self.turn[each] != turn
        }

    def reach(self, nodes: Iterable[Node]) -> list[Node]:
        """`nodes`, the free nodes that they need, and the operands of all those, in the graph's order."""
        pending = list(nodes)
        found = set(pending)
        while pending:
            for each in pending.pop().all_input_nodes:
                if each not in found and each in self.free:
                    pending.append(each)
                found.add(each)
        return [node for node in self.turn if node in found]


def cannot_leave(node: Node) -> bool:
    example = example_of(node)
    if not isinstance(example, torch.Tensor):
        return not is_scalar(example)
    return memory_order(example) is None or fixed_size(example.storage_offset()) != 0


def partition_of(graph: fx.Graph, declined: dict[Node, str], updates: Collection[Node]) -> Partition:
    """Adds to `declined` the nodes whose results would leave Pirogue in a layout that it cannot give."""
    while True:
        partition = Partition(graph, declined, updates)
        awkward = [node for node in partition.exported if cannot_leave(node)]
        if not awkward:
            return partition
        for node in awkward:
            whole = node.args[0] if node.target is operator.getitem else node
            declined.update((user, "") for user in whole.users if user.target is operator.getitem)
            declined[whole] = "its result is not a dense tensor"


def runner(segment: Segment) -> Callable[..., object]:
    """FX calls plain functions, and not methods."""

    def run_in_pirogue(*inputs: object) -> object:
        return segment.run(*inputs)

    return run_in_pirogue


def compile_graph(module: GraphModule, options: Options) -> GraphModule:
    """A module that gives what `module` does, and calls Pirogue for as much as it can."""
    declined = declined_nodes(module.graph, options)
    is_on_cpu = options.get("device", "cpu") == "cpu"
    updates = set(updates_in_place(module.graph, lambda node: is_on_cpu and not has_declined_view(node, declined)))
    declined = {node: reason for node, reason in declined.items() if node not in updates}
    partition = partition_of(module.graph, declined, updates)
    for node, reason in declined.items():
        if reason and not is_bookkeeping(node):
            record_fallback(str(node.target), reason)

    graph = fx.Graph()
    copies: dict[Node, Node] = {}
    attributes = {}

    def copy_of(node: Node) -> Node:
        if node not in copies:
            copies[node] = graph.node_copy(node, copy_of)
            copies[node].meta = {}
            if node.op == "get_attr":
                attributes[node.target] = attribute_of(node)
                if is_subgraph(node) and all(user.target in CONTROL_FLOW for user in node.users):
                    attributes[node.target] = compile_graph(attribute_of(node), options)
        return copies[node]

    def result_of(node: Node) -> Node:
        # Autograd forbids writing to a view that a compiled function made, though the model may have made none.
        is_detached = is_view(node) and isinstance(example_of(node), torch.Tensor)
        return graph.call_method("detach", (copy_of(node),)) if is_detached else copy_of(node)

    for turn, nodes in enumerate(partition.turns):
        if turn % 2 == 0:
            for node in nodes:
                if node.op != "output":
                    copy_of(node)
        elif (outputs := [node for node in nodes if node in partition.exported]) or not updates.isdisjoint(nodes):
            reached = partition.reach(nodes)
            body = dict.fromkeys(node for node in reached if node in partition.free or partition.turn[node] == turn)
            inputs = [node for node in reached if node not in body]
            call = graph.call_function(runner(Segment(inputs, body, outputs, options)), tuple(map(copy_of, inputs)))
            copies.update((node, graph.call_function(operator.getitem, (call, i))) for i, node in enumerate(outputs))
    graph.output(fx.map_arg(module.graph.output_node().args[0], result_of))
    return GraphModule(attributes, graph)
