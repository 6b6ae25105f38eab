"""Branches, loops and lists, as Paddle converts them from Python."""

import paddle as P
from paddle import Tensor

from .case import op, scripted
from .inputs import H, N, f32, f64, i32, i64

COUNT = i64.holding(4, 0)


def collatz_steps(n: Tensor) -> Tensor:
    steps = P.zeros([], "int64")
    while n != 1:
        if n % 2 == 0:  # noqa: SIM108
            n = n // 2
        else:
            n = 3 * n + 1
        steps += 1
    return steps


def newton_root(x: Tensor) -> Tensor:
    root = P.ones_like(x)
    while (root * root - x).abs().max() > 1e-9:
        root = (root + x / root) / 2
    return root


def rotate_three(a: Tensor, b: Tensor, count: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    c = a + b
    for _ in range(count):
        a, b, c = b, c, a
    return a, b, c


def skip_and_stop(x: Tensor) -> Tensor:
    total = P.zeros([], "float32")
    for i in range(P.shape(x)[0]):
        if x[i] < 0:
            continue
        total += x[i]
        if total > 4:
            break
    return total


def triangle_of_products(x: Tensor, count: Tensor) -> Tensor:
    for i in range(count):
        for j in range(i):
            x = P.tanh(x * 0.9 + P.cast(i * j, "float32") * 0.1)
    return x


def running_maxima(x: Tensor) -> tuple[Tensor, Tensor]:
    peak, peaks = x[0], []
    for i in range(P.shape(x)[0]):
        peak = P.maximum(peak, x[i])
        peaks.append(peak)
    return P.stack(peaks, 1), P.concat(peaks)


def halve_until_one(x: Tensor) -> Tensor:
    while P.shape(x)[0] > 1:
        half = P.shape(x)[0] // 2
        x = x[:half] + x[half : 2 * half]
    return x


def fill_rows(x: Tensor) -> Tensor:
    y = P.zeros_like(x)
    for i in range(1, P.shape(x)[0]):
        y[i] = y[i - 1] * 0.5 + x[i]
    return y


def return_early(x: Tensor, limit: Tensor) -> Tensor:
    if limit > 2 and x.sum() < 99:
        return x[:1]
    if not limit > 0:
        return P.concat([x, x])
    return x


def switch(x: Tensor, which: Tensor) -> Tensor:
    return P.static.nn.switch_case(which, {1: lambda: x + 1, 4: lambda: x * x}, lambda: -x)


CASES = {
    "collatz_steps": scripted(collatz_steps, i64.holding(27, 1)),
    "newton_root": scripted(newton_root, f64.within(0.1, 50)(N, 3)),
    "rotate_three": scripted(rotate_three, f32(N), f32(N), COUNT),
    "skip_and_stop": scripted(skip_and_stop, f32(H)),
    "triangle_of_products": scripted(triangle_of_products, f32(N, 40), COUNT).only(2),
    "running_maxima": scripted(running_maxima, i64(H, 3)).only(3),
    "halve_until_one": scripted(halve_until_one, f32(H, 3)),
    "fill_rows": scripted(fill_rows, f32(H, 3)),
    "return_early": scripted(return_early, f32(N, 2), COUNT),
    "switch": op(switch, f32(N), i32.holding([4], [2])),
}
