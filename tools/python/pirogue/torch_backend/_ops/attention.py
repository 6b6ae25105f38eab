"""Scaled dot-product attention.

PyTorch's own decomposition gives the weights where the backward op expects their log-sum-exp, so it cannot train.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from ..._graph import Term
from .. import _dropout_attention  # noqa: F401
from .._exchange import expression_of
from .._lowering import Call, example_of, lowers
from .._terms import Operand, Size, apply, flatten, rank, require, reshape, shape, size, term_of, unsqueeze, wide

aten = torch.ops.aten


def is_grouped(query: Node, key: Node) -> bool:
    return bool(expression_of(example_of(query).shape[1]) != expression_of(example_of(key).shape[1]))


def by_groups(x: Term, groups: Size) -> Term:
    """[batch, head, ...] as [batch, group, head of the group, ...], over which a group's keys broadcast."""
    batch, heads, *rest = shape(x)
    return (
        unsqueeze(x, [1])
        if isinstance(heads, int) and heads == 1
        else reshape(x, [batch, groups, heads // groups, *rest])
    )


def attention(
    op: str,
    has_groups: bool,
    inputs: Sequence[Term],
    saved: Sequence[Term],
    dropout: float,
    causal: bool,
    mask: Term | None,
    scale: Operand | None,
    seed: Term | None = None,
) -> tuple[Term, ...]:
    require(dropout == 0 or seed is not None, "it has dropout")
    require(mask is None or mask.dtype != "bool", "its mask holds bools")
    graph, dtype = inputs[0].graph, wide(inputs[0].dtype)
    if scale is None:
        scale = 1 / apply("sqrt", term_of(graph, size(inputs[0], -1), dtype))
    tensors = [*inputs, *saved, *([] if mask is None else [unsqueeze(mask, range(4 - rank(mask)))])]
    if has_groups:
        tensors = [by_groups(each, size(inputs[1], 1)) for each in tensors]
    operands = (term_of(graph, each, dtype) for each in (*tensors[:3], scale, *tensors[3:]))
    results = graph.results(op, *operands, *([] if seed is None else [seed]), causal=causal, dropout=float(dropout))
    return tuple(flatten(each, 1, 2) for each in results) if has_groups else results


@lowers(aten._scaled_dot_product_flash_attention_for_cpu.default, torch.ops.pirogue.attention.default)
def attend(c: Call, *arguments: Any) -> tuple[Term, ...]:  # noqa: ANN401
    return attention("tensor.masked_attention", is_grouped(*c.node.args[:2]), arguments[:3], [], *arguments[3:])


@lowers(aten._scaled_dot_product_flash_attention_for_cpu_backward.default, torch.ops.pirogue.attention_backward.default)
def attend_backward(c: Call, gradient: Term, *arguments: Any) -> tuple[Term, ...]:  # noqa: ANN401
    has_groups, saved = is_grouped(*c.node.args[1:3]), [*arguments[3:5], gradient]
    return attention("tensor.masked_attention_gradient", has_groups, arguments[:3], saved, *arguments[5:])
