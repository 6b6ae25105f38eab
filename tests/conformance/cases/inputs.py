"""The inputs of a case, which is called twice. A size written as a pair is unknown to the program, and differs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

CALLS = 2

Array = NDArray[np.generic]
Size = int | tuple[int, int]

N, H, W = (2, 3), (7, 10), (9, 6)
#: Empty on the second call.
NONE = (2, 0)


@dataclass(frozen=True)
class Input:
    dtype: str
    sizes: tuple[Size, ...]
    draw: Callable[[np.random.Generator, int, list[int]], ArrayLike]
    is_weight: bool = False

    def declared_shape(self) -> list[int]:
        return [size if isinstance(size, int) else -1 for size in self.sizes]

    def value(self, random: np.random.Generator, call: int) -> Array:
        shape = [size if isinstance(size, int) else size[call] for size in self.sizes]
        return np.asarray(self.draw(random, call, shape)).astype(self.dtype)

    def within(self, low: float, high: float) -> "Input":
        """Uniform from `low` up to but not including `high`."""
        if self.dtype.startswith("float"):
            return replace(self, draw=lambda random, _, shape: random.uniform(low, high, shape))
        return replace(self, draw=lambda random, _, shape: random.integers(int(low), int(high), shape))

    def holding(self, first: object, second: object = None) -> "Input":
        """With these elements on each call, and the sizes that they have."""
        values = [np.asarray(first), np.asarray(first if second is None else second)]
        sizes = tuple(a if a == b else (a, b) for a, b in zip(values[0].shape, values[1].shape, strict=True))
        return replace(self, sizes=sizes, draw=lambda _random, call, _shape: values[call])

    def __call__(self, *sizes: Size) -> "Input":
        return replace(self, sizes=sizes)


def _random(dtype: str, low: float, high: float) -> Input:
    return Input(dtype, (), lambda *_: 0).within(low, high)


f16, f32, f64 = (_random(dtype, -3, 3) for dtype in ("float16", "float32", "float64"))
i8, i16, i32, i64 = (_random(dtype, -9, 10) for dtype in ("int8", "int16", "int32", "int64"))
u8, flags = _random("uint8", 0, 256), _random("bool", 0, 2)
positive, fraction = f32.within(0.2, 4), f32.within(0.02, 0.98)
weight = replace(f32.within(-1, 1), is_weight=True)

#: Where element-wise functions change their rule.
EDGES = f32.holding([-np.inf, -90, -6, -3, -1, -0.5, -0.0, 0, 1e-20, 0.5, 1, 1.5, 2.5, 3, 6, 20, 90, np.inf, np.nan])
