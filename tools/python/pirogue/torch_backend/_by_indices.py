"""Decompositions into gathers and scatters, of ops for which PyTorch has none that is general."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

aten = torch.ops.aten


def adaptive_max_pool(x: Tensor, bins: Sequence[int]) -> tuple[Tensor, Tensor]:
    count = len(bins)
    pixels = x.new_zeros((), dtype=torch.int64)
    for axis, (size, number) in enumerate(zip(x.shape[-count:], bins, strict=True)):
        each = torch.arange(number, device=x.device)[:, None]
        first, last = each * size // number, ((each + 1) * size - 1) // number
        # A short bin repeats its last pixel.
        taps = torch.minimum(first + torch.arange((size + 2 * number - 2) // number, device=x.device), last)
        sizes = [1] * (2 * count)
        sizes[axis], sizes[count + axis] = taps.shape
        pixels = pixels * size + taps.view(sizes)
    windows = pixels.flatten(count)
    maxima, best = x.flatten(-count)[..., windows].max(-1)
    return maxima, windows.expand(*best.shape, -1).gather(-1, best[..., None]).squeeze(-1)


def replication_pad_backward(gradient: Tensor, x: Tensor, amounts: Sequence[int]) -> Tensor:
    for pair, before in enumerate(amounts[::2]):
        axis, sizes = x.dim() - 1 - pair, list(gradient.shape)
        sources = (torch.arange(sizes[axis], device=x.device) - before).clamp(0, x.shape[axis] - 1)
        sizes[axis] = x.shape[axis]
        gradient = gradient.new_zeros(sizes).index_add(axis, sources, gradient)
    return gradient.contiguous()


BY_INDICES: dict[object, Callable[..., object]] = {
    aten.adaptive_max_pool2d.default: adaptive_max_pool,
    aten.adaptive_max_pool3d.default: adaptive_max_pool,
    aten.replication_pad1d_backward.default: replication_pad_backward,
    aten.replication_pad2d_backward.default: replication_pad_backward,
    aten.replication_pad3d_backward.default: replication_pad_backward,
}
