"""What the forward graph saves for the backward one, and in which layout."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node

from ._lowering import example_of
from ._ops import RULES
from ._partition import is_view

aten = torch.ops.aten


def drop_pool_indices(joint: GraphModule) -> None:
    for node in joint.graph.find_nodes(op="call_function", target=aten.max_pool2d_with_indices_backward.default):
        gradient, x, *window, dilations, rounds_up, _ = node.args
        is_plain = all(isinstance(each, list) and all(isinstance(n, int) for n in each) for each in window)
        if is_plain and set(dilations) == {1} and not rounds_up and example_of(x).dtype is torch.float32:
            node.target, node.args = torch.ops.pirogue.max_pool_backward.default, (gradient, x, *window)
    joint.graph.eliminate_dead_code()


def images_in(forward: GraphModule) -> set[Node]:
    """The results of 2-D convolutions and of what follows them, which Pirogue keeps channels-last."""
    images: set[Node] = set()
    for node in forward.graph.nodes:
        example = example_of(node)
        first = example[0] if isinstance(example, tuple | list) and example else example
        follows = node.target is aten.convolution.default or not images.isdisjoint(node.all_input_nodes)
        if follows and node.target in RULES and not is_view(node) and isinstance(first, Tensor) and first.dim() == 4:
            images.add(node)
    return images


def copy_of(node: Node, layout: torch.memory_format) -> Node:
    copy = node.graph.call_function(aten.clone.default, (node,), {"memory_format": layout})
    copy.meta["val"] = example_of(node).clone(memory_format=layout)
    return copy


def save_channels_last(forward: GraphModule, backward: GraphModule, output_count: int) -> None:
    """No user sees these strides. Each side has a copy that costs nothing, since a term has no layout."""
    end, images = forward.graph.output_node(), images_in(forward)
    results, taken = list(end.args[0]), backward.graph.find_nodes(op="placeholder")
    inputs = {node.name: node for node in taken}
    for position, node in enumerate(results[output_count:], output_count):
        if node in images and node.name in inputs and results.count(node) == 1 and example_of(node).is_contiguous():
            with forward.graph.inserting_after(node):
                results[position] = copy_of(node, torch.channels_last)
            saved = inputs[node.name]
            users = list(saved.users)
            with backward.graph.inserting_after(taken[-1]):
                as_traced = copy_of(saved, torch.contiguous_format)
            saved.meta = {**saved.meta, "val": example_of(results[position])}
            for user in users:
                user.replace_input_with(saved, as_traced)
    end.args = (tuple(results),)
    forward.recompile()
    backward.recompile()


def split_joint_graph(
    joint: GraphModule,
    inputs: Sequence[object],
    *,
    num_fwd_outputs: int,
    **settings: Any,  # noqa: ANN401
) -> tuple[GraphModule, GraphModule]:
    drop_pool_indices(joint)
    forward, backward = min_cut_rematerialization_partition(joint, inputs, num_fwd_outputs=num_fwd_outputs, **settings)
    save_channels_last(forward, backward, num_fwd_outputs)
    return forward, backward
