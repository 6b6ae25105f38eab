"""Convolutions and pooling, and their gradients."""

from collections.abc import Sequence
from typing import Any

import torch

from ..._graph import Term
from .._lowering import Call, lowers
from .._terms import (
    Size,
    along,
    apply,
    filled,
    fixed,
    flatten,
    is_float,
    rank,
    require,
    reshape,
    shape,
    size_list,
    squeeze,
    unsqueeze,
    widened,
)
from .indexing import scattered
from .reductions import reduced

aten = torch.ops.aten


def per_axis(numbers: Sequence[Size] | int, count: int) -> list[int]:
    """One number stands for all the axes."""
    listed = [numbers] if isinstance(numbers, int) else [fixed(each, "its window") for each in numbers]
    return listed * count if len(listed) == 1 else listed


def both_sides(padding: Sequence[Size], count: int) -> list[int]:
    return [amount for amount in per_axis(padding, count) for _ in range(2)]


class Convolution:
    def __init__(
        self,
        weight: Term,
        strides: list[Size],
        padding: list[Size],
        dilations: list[Size],
        is_transposed: bool,
        output_padding: list[Size],
        groups: Size,
    ) -> None:
        count = rank(weight) - 2
        self.is_transposed = is_transposed
        self.attributes: dict[str, object] = {
            "strides": per_axis(strides, count),
            "pads": both_sides(padding, count),
            "dilations": per_axis(dilations, count),
            "groups": fixed(groups, "its number of groups"),
        }
        if is_transposed:
            self.attributes["output_padding"] = per_axis(output_padding, count)

    def gradient(self, which: str, gradient: Term, other: Term, own: Term) -> Term:
        sizes = size_list(own.graph, shape(own)[2:])
        return apply(f"conv_{which}_gradient", gradient, other, sizes, transposed=self.is_transposed, **self.attributes)


@lowers(aten.convolution.default)
def convolve(c: Call, x: Term, weight: Term, bias: Term | None, *window: Any) -> Term:  # noqa: ANN401
    convolution = Convolution(weight, *window)
    result = apply("conv_transpose" if convolution.is_transposed else "conv", x, weight, **convolution.attributes)
    return result if bias is None else result + along(c.term(bias), 1, rank(x))


@lowers(aten.convolution_backward.default)
def convolve_backward(c: Call, gradient: Term, x: Term, weight: Term, _: object, *rest: Any) -> list[Term | None]:  # noqa: ANN401
    *window, (wants_input, wants_weight, wants_bias) = rest
    convolution = Convolution(weight, *window)
    return [
        convolution.gradient("input", gradient, weight, x) if wants_input else None,
        convolution.gradient("filter", gradient, x, weight) if wants_weight else None,
        reduced("sum", widened(gradient), [0, *range(2, rank(x))], False) if wants_bias else None,
    ]


def add_mean_pool(count: int) -> None:
    def pool(
        name: str,
        images: Sequence[Term],
        kernel: list[Size],
        strides: list[Size],
        padding: list[Size],
        rounds_up: bool,
        counts_pads: bool,
        divisor: int | None,
    ) -> Term:
        require(not rounds_up and divisor is None, "it has ceil_mode or divisor_override")
        batch = [0] if rank(images[0]) == count + 1 else []
        result = apply(
            name,
            *(unsqueeze(image, batch) for image in images),
            kind="mean",
            kernel=per_axis(kernel, count),
            strides=per_axis(strides or kernel, count),
            pads=both_sides(padding, count),
            count_pads=counts_pads,
        )
        return squeeze(result, batch)

    lowers(getattr(aten, f"avg_pool{count}d").default)(lambda c, x, *window: pool("pool", [x], *window))
    lowers(getattr(aten, f"avg_pool{count}d_backward").default)(
        lambda c, gradient, x, *window: pool("pool_gradient", [gradient, x], *window)
    )


@lowers(aten._adaptive_avg_pool2d.default, aten._adaptive_avg_pool3d.default)
def adaptive_pool(c: Call, x: Term, bins: list[Size]) -> Term:
    axes = list(range(rank(x) - len(bins), rank(x)))
    return apply("adaptive_pool", x, kind="mean", axes=axes, bins=per_axis(bins, len(bins)))


def add_adaptive_pool_backward(count: int) -> None:
    @lowers(getattr(aten, f"_adaptive_avg_pool{count}d_backward").default)
    def rule(c: Call, gradient: Term, x: Term) -> Term:
        return c.graph.gradient(adaptive_pool(c, x, shape(gradient)[-count:]), x, gradient)


def max_pool_backward(
    gradient: torch.Tensor, x: torch.Tensor, kernel: list[int], strides: list[int], padding: list[int]
) -> torch.Tensor:
    """Finds the maxima again, which is faster than to save their indices and scatter by them."""
    _, indices = aten.max_pool2d_with_indices(x, kernel, strides, padding)
    return aten.max_pool2d_with_indices_backward(gradient, x, kernel, strides, padding, [1], False, indices)


torch.library.custom_op("pirogue::max_pool_backward", max_pool_backward, mutates_args=())


@lowers(torch.ops.pirogue.max_pool_backward.default)
def by_pool_gradient(
    c: Call, gradient: Term, x: Term, kernel: list[Size], strides: list[Size], padding: list[Size]
) -> Term:
    batch = [0] if rank(x) == 3 else []
    window = {"kernel": per_axis(kernel, 2), "strides": per_axis(strides or kernel, 2), "pads": both_sides(padding, 2)}
    return squeeze(apply("pool_gradient", unsqueeze(gradient, batch), unsqueeze(x, batch), kind="max", **window), batch)


def add_max_pool(count: int) -> None:
    @lowers(getattr(aten, f"max_pool{count}d_with_indices").default)
    def pool(
        c: Call,
        x: Term,
        kernel: list[Size],
        strides: list[Size],
        padding: list[Size],
        dilations: list[Size],
        rounds_up: bool,
    ) -> list[Term]:
        require(is_float(x.dtype), "it pools integers")
        batch = [0] if rank(x) == count + 1 else []
        results = c.graph.results(
            "tensor.max_pool_with_indices",
            unsqueeze(x, batch),
            kernel=per_axis(kernel, count),
            strides=per_axis(strides or kernel, count),
            pads=both_sides(padding, count),
            dilations=per_axis(dilations, count),
            round_up=rounds_up,
        )
        return [squeeze(each, batch) for each in results]

    @lowers(getattr(aten, f"max_pool{count}d_with_indices_backward").default)
    @lowers(getattr(aten, f"adaptive_max_pool{count}d_backward").default)
    def pool_backward(c: Call, gradient: Term, x: Term, *rest: Term) -> Term:
        zeros = flatten(filled(c.graph, shape(x), 0, x.dtype), -count)
        indices, updates = flatten(rest[-1], -count), flatten(gradient, -count)
        return reshape(scattered("scatter_elements", "sum", zeros, indices, updates, -1), shape(x))


for axis_count in (2, 3):
    add_mean_pool(axis_count)
    add_max_pool(axis_count)
    add_adaptive_pool_backward(axis_count)
