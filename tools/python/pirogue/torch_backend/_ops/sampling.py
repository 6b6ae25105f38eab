"""`grid_sample` and its gradient. PyTorch decomposes the bicubic kind itself."""

import torch

from ..._graph import Term
from .._lowering import Call, lowers
from .._terms import require, widened

aten = torch.ops.aten
MODES = "bilinear", "nearest"
PADDINGS = "zeros", "border", "reflection"


@lowers(aten.grid_sampler_2d.default, aten.grid_sampler_3d.default)
def sample(c: Call, x: Term, grid: Term, mode: int, padding: int, aligns_corners: bool) -> Term:
    require(mode < len(MODES), "it is bicubic")
    settings = {"mode": MODES[mode], "padding_mode": PADDINGS[padding], "align_corners": aligns_corners}
    return c.graph.op("paddle.grid_sampler", widened(x), widened(grid), half_to_even=True, **settings)


@lowers(aten.grid_sampler_2d_backward.default, aten.grid_sampler_3d_backward.default)
def sample_backward(
    c: Call, gradient: Term, x: Term, grid: Term, mode: int, padding: int, aligns_corners: bool, *_: object
) -> tuple[Term, ...]:
    # The grid may have been computed from the image.
    inputs = c.graph.stop_gradient(x), c.graph.stop_gradient(grid)
    return c.graph.gradient(sample(c, *inputs, mode, padding, aligns_corners), inputs, widened(gradient))
