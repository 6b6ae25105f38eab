"""Attention with dropout as one op and its gradient. On a CPU, PyTorch would spell it out, and save every weight."""

from typing import Any

import torch
import torch._inductor.config
import torch.nn.functional as F
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

# They take the arguments of PyTorch's flash attention and a seed. Only Pirogue has kernels for them.
SETTINGS = "float dropout, bool causal, Tensor? mask, float? scale, Tensor seed"
torch.library.define("pirogue::attention", f"(Tensor q, Tensor k, Tensor v, {SETTINGS}) -> (Tensor, Tensor)")
torch.library.define(
    "pirogue::attention_backward",
    f"(Tensor dy, Tensor q, Tensor k, Tensor v, Tensor y, Tensor log_sums, {SETTINGS}) -> (Tensor, Tensor, Tensor)",
)


def results_of(q: Tensor, k: Tensor, v: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    """The heads of a query lie together, as the next layer wants them."""
    batch, heads, length = q.shape[:3]
    log_sums = q.new_empty(batch, heads, length, dtype=torch.promote_types(q.dtype, torch.float32))
    return q.new_empty(batch, length, heads, v.size(-1)).transpose(1, 2), log_sums


def gradients_of(dy: Tensor, *arguments: Any) -> tuple[Tensor, ...]:  # noqa: ANN401
    return tuple(each.new_empty(each.shape) for each in arguments[:3])


def save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:  # noqa: ANN401
    q, k, v, ctx.dropout, ctx.causal, mask, ctx.scale, seed = inputs
    ctx.save_for_backward(q, k, v, *output, mask, seed)
    ctx.mark_non_differentiable(output[1])


def backward(ctx: Any, dy: Tensor, _: object) -> tuple[Tensor | None, ...]:  # noqa: ANN401
    *saved, mask, seed = ctx.saved_tensors
    gradients = torch.ops.pirogue.attention_backward(dy, *saved, ctx.dropout, ctx.causal, mask, ctx.scale, seed)
    return (*gradients, *[None] * 5)


torch.library.register_fake("pirogue::attention", results_of)
torch.library.register_fake("pirogue::attention_backward", gradients_of)
torch.library.register_autograd("pirogue::attention", backward, setup_context=save)


def are_plain_heads(q: Tensor, k: Tensor, v: Tensor, enable_gqa: bool) -> bool:
    return (
        all(
            x.dim() == 4 and x.device.type == "cpu" and x.layout is torch.strided and not x.is_nested for x in (q, k, v)
        )
        and all(statically_known_true(size > 0) for x in (q, k, v) for size in x.shape)
        and all(statically_known_true(k.size(axis) == v.size(axis)) for axis in range(3))
        and statically_known_true(q.size(0) == k.size(0))
        and (enable_gqa or statically_known_true(q.size(1) == k.size(1)))
    )


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if (
        not isinstance(dropout_p, float)
        or not 0 < dropout_p < 1
        or not isinstance(scale, float | None)
        or torch._inductor.config.fallback_random
        or torch._C._are_functorch_transforms_active()
        or (attn_mask is not None and attn_mask.requires_grad)
        or not are_plain_heads(query, key, value, enable_gqa)
    ):
        return F.scaled_dot_product_attention(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )

    def autocast(x: Tensor) -> Tensor:
        is_cast = torch.is_autocast_enabled("cpu") and x.is_floating_point() and x.dtype is not torch.float64
        return x.to(torch.get_autocast_dtype("cpu")) if is_cast else x

    q, k, v = map(autocast, (query, key, value))
    mask = None if attn_mask is None else autocast(attn_mask)
    if mask is not None and mask.dtype is torch.bool:
        mask = q.new_zeros(()).where(mask, -torch.inf)
    seed = torch.randint(2**32, (), device="cpu")
    result: Tensor = torch.ops.pirogue.attention(q, k, v, dropout_p, is_causal, mask, scale, seed)[0]
    return result.contiguous()
