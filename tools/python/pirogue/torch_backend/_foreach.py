"""Decompositions of the `_foreach_` ops, which optimizers and the clipping of gradients use, into an op a tensor."""

from collections.abc import Callable

import torch
from torch import Tensor

aten = torch.ops.aten

NAMESAKES = (
    *("abs", "neg", "sign", "sqrt", "rsqrt", "reciprocal", "exp", "log", "clone"),
    *("add", "sub", "mul", "div", "pow", "lerp", "clamp_min", "clamp_max"),
)
FOR_ONE_TENSOR: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name) for name in NAMESAKES},
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "addcmul": lambda x, a, b, value=1: torch.addcmul(x, a, b, value=value),
    "addcdiv": lambda x, a, b, value=1: torch.addcdiv(x, a, b, value=value),
    "norm": lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype),
}
# Their last argument is one tensor, with a factor for each of the others.
OF_STACKED_FACTORS = aten._foreach_addcmul.Tensor, aten._foreach_addcdiv.Tensor


def for_each(function: Callable[..., Tensor]) -> Callable[..., list[Tensor]]:
    """An argument that is no list is the same for all."""

    def decomposition(*arguments: object, **keywords: object) -> list[Tensor]:
        count = next(len(each) for each in arguments if isinstance(each, list | tuple))
        lists = [each if isinstance(each, list | tuple) else [each] * count for each in arguments]
        return [function(*row, **keywords) for row in zip(*lists, strict=True)]

    return decomposition


FOREACH: dict[object, Callable[..., object]] = {
    op: for_each(function)
    for name, function in FOR_ONE_TENSOR.items()
    for op in getattr(aten, f"_foreach_{name}").op_overloads()
    if not op._schema.is_mutable and op not in OF_STACKED_FACTORS
}
