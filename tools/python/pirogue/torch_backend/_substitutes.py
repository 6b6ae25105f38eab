"""What AOTAutograd traces in place of functions that it would differentiate wrongly, or into slow or missing ops."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx import GraphModule

from ._dropout_attention import scaled_dot_product_attention

higher_order = torch.ops.higher_order


def lstm(*arguments: object) -> object:
    """With oneDNN on, an input that needs no gradient is traced to an op that is for inference alone."""
    was_enabled = torch._C._get_mkldnn_enabled()
    torch._C._set_mkldnn_enabled(False)
    try:
        return torch.lstm(*arguments)
    finally:
        torch._C._set_mkldnn_enabled(was_enabled)


def while_loop(
    holds: Callable[..., object],
    step: Callable[..., object],
    carried: Sequence[object],
    captured: Sequence[object],
    **settings: object,
) -> object:
    """PyTorch's gradient stops at a carry whose first value needs none, and takes no trips for one trip."""
    operands = (*carried, *captured)
    if not torch.is_grad_enabled() or not any(map(needs_gradient, operands)):
        return higher_order.while_loop(holds, step, carried, captured, **settings)
    goes = holds(*operands)
    if not isinstance(goes, torch.Tensor):
        goes = torch.scalar_tensor(goes, dtype=torch.bool)

    def gated(value: torch.Tensor) -> object:
        """The same value, which takes a gradient from the loop only if that makes a trip."""
        return torch.where(goes, value, value.detach()) if needs_gradient(value) else value

    def first(value: torch.Tensor) -> object:
        lacks_gradient = isinstance(value, torch.Tensor) and value.is_floating_point() and not value.requires_grad
        return value.detach().requires_grad_() if lacks_gradient else gated(value)

    results = higher_order.while_loop(holds, step, tuple(map(first, carried)), tuple(map(gated, captured)), **settings)
    pairs = zip(results, carried, strict=True)
    return tuple(torch.where(goes, last, given) if needs_gradient(last) else last for last, given in pairs)


def embedding_bag(*arguments: Any, **keywords: Any) -> torch.Tensor:  # noqa: ANN401
    """A gather and a scatter, for sums and means with plain dense gradients."""
    call = inspect.signature(F.embedding_bag).bind(*arguments, **keywords)
    call.apply_defaults()
    indices, weight, offsets, norm, _, scales, mode, is_sparse, factors, ends_with_last, padding = call.args
    is_plain = norm is None and not scales and not is_sparse and (mode == "sum" or (mode == "mean" and factors is None))
    if (
        not is_plain
        or indices.is_nested
        or indices.is_floating_point()
        or indices.dim() != (2 if offsets is None else 1)
    ):
        return F.embedding_bag(*arguments, **keywords)

    counts = torch.ones_like(indices) if padding is None else (indices != padding % weight.size(0)).to(indices.dtype)
    rows = torch.where(counts[..., None] > 0, F.embedding(indices, weight), 0)
    rows = rows.to(torch.promote_types(weight.dtype, torch.float32))
    rows = rows if factors is None else rows * factors[..., None]
    if offsets is None:
        totals, counts = rows.sum(1), counts.sum(1)
    else:
        starts = offsets.new_zeros(indices.size(0) + 1).index_add(0, offsets, torch.ones_like(offsets))
        bags, kept = starts[:-1].cumsum(0) - 1, offsets.size(0) - ends_with_last
        totals, counts = (
            x.new_zeros(offsets.size(0), *x.shape[1:]).index_add(0, bags, x)[:kept] for x in (rows, counts)
        )
    return (totals if mode == "sum" else totals / counts.clamp(min=1)[:, None]).to(weight.dtype)


def needs_gradient(value: object) -> bool:
    return getattr(value, "requires_grad", False)


SUBSTITUTES: dict[object, object] = {
    F.embedding_bag: embedding_bag,
    F.scaled_dot_product_attention: scaled_dot_product_attention,
    torch.lstm: lstm,
    higher_order.while_loop: while_loop,
}


def substitute(module: GraphModule) -> None:
    for each in module.modules():
        if isinstance(each, GraphModule):
            for node in each.graph.nodes:
                if node.op == "call_function":
                    node.target = SUBSTITUTES.get(node.target, node.target)
            each.recompile()
