"""Scaled dot-product attention.

PyTorch's own decomposition gives the weights where the backward op expects their log-sum-exp, so it cannot train.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from ..._graph import Term
from .._exchange import expression_of
from .._lowering import Call, example_of, lowers
from .._terms import Operand, apply, require, size, term_of, wide

aten = torch.ops.aten


def require_own_keys(query: Node, key: Node) -> None:
    heads = [expression_of(example_of(each).shape[1]) for each in (query, key)]
    require(heads[0] == heads[1], "its heads share keys")


def attention(
    op: str,
    inputs: Sequence[Term],
    saved: Sequence[Term],
    dropout: float,
    causal: bool,
    mask: Term | None,
    scale: Operand | None,
) -> tuple[Term, ...]:
    require(dropout == 0, "it has dropout")
    require(mask is None or mask.dtype != "bool", "its mask holds bools")
    graph, dtype = inputs[0].graph, wide(inputs[0].dtype)
    if scale is None:
        scale = 1 / apply("sqrt", term_of(graph, size(inputs[0], -1), dtype))
    operands = [*inputs, scale, *saved, *([] if mask is None else [mask])]
    return graph.results(op, *(term_of(graph, each, dtype) for each in operands), causal=causal)


@lowers(aten._scaled_dot_product_flash_attention_for_cpu.default)
def attend(c: Call, *arguments: Any) -> tuple[Term, ...]:  # noqa: ANN401
    require_own_keys(*c.node.args[:2])
    return attention("tensor.masked_attention", arguments[:3], [], *arguments[3:])


@lowers(aten._scaled_dot_product_flash_attention_for_cpu_backward.default)
def attend_backward(c: Call, gradient: Term, *arguments: Any) -> tuple[Term, ...]:  # noqa: ANN401
    require_own_keys(*c.node.args[1:3])
    return attention("tensor.masked_attention_gradient", arguments[:3], [*arguments[3:5], gradient], *arguments[5:])
