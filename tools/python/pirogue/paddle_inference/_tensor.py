"""The handles through which a predictor takes inputs and gives outputs."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import pirogue

from ._enums import DataType


class Tensor:
    """Belongs to one predictor, and stays valid from run to run."""

    _array: NDArray[Any] | None
    _offsets: list[int]

    def __init__(self, port: pirogue.Port) -> None:
        self._port = port
        self._clear()

    def reshape(self, shape: Sequence[int], /) -> None:
        """`copy_from_cpu` does not need it: an array brings its own shape."""
        self._shape = [operator.index(size) for size in shape]
        if self._array is not None:
            self._array = self._array.reshape(self._shape) if self._array.size == math.prod(self._shape) else None

    def copy_from_cpu(self, data: NDArray[Any]) -> None:
        if not isinstance(data, np.ndarray):
            raise TypeError(f"copy_from_cpu takes a NumPy array, not {type(data).__name__}")
        self.share_external_data(np.array(data, order="C"))

    def share_external_data(self, data: ArrayLike) -> None:
        """Each run reads the caller's array as it is then."""
        self._array = np.asarray(data)
        self._shape = list(self._array.shape)

    def copy_to_cpu(self) -> NDArray[Any]:
        return self._data().copy()

    def shape(self) -> list[int]:
        return list(self._shape)

    def type(self) -> DataType:
        dtype = self._port.dtype if self._array is None else self._array.dtype.name
        # NumPy has no bfloat16, so Paddle and Pirogue both pass its bits.
        name = "BFLOAT16" if dtype == "uint16" else dtype.upper()
        if name not in DataType.__members__:
            raise pirogue.Error(f"{self._port.name!r} holds {dtype}, which has no DataType")
        return DataType[name]

    def set_lod(self, lod: Sequence[Sequence[int]], /) -> None:
        if len(lod) > 1:
            raise pirogue.Error(f"Pirogue takes one level of LoD, and {self._port.name!r} was given {len(lod)}")
        self._offsets = [operator.index(offset) for level in lod for offset in level]

    def lod(self) -> list[list[int]]:
        return [list(self._offsets)] if self._offsets else []

    def _data(self) -> NDArray[Any]:
        if self._array is None:
            raise pirogue.Error(
                f"{self._port.name!r} holds no data: copy_from_cpu fills an input, and run fills an output"
            )
        return self._array

    def _clear(self) -> None:
        self._array = None
        self._shape = [0]  # As in Paddle.
        self._offsets = []


class EagerTensor(np.ndarray[Any, np.dtype[Any]]):
    """What `run([...])` returns in place of a `paddle.Tensor`."""

    def numpy(self) -> NDArray[Any]:
        return np.array(self)

    def unsqueeze(self, axis: int) -> "EagerTensor":
        return np.expand_dims(self, axis).view(EagerTensor)

    def expand(self, shape: Sequence[int]) -> "EagerTensor":
        """-1 leaves a size as it is."""
        sizes = [self.shape[axis - len(shape)] if size == -1 else size for axis, size in enumerate(shape)]
        return np.broadcast_to(self, sizes).copy().view(EagerTensor)

    def tile(self, repeat_times: Sequence[int]) -> "EagerTensor":
        return np.tile(self, repeat_times).view(EagerTensor)


def giving_tensor(function: Callable[..., ArrayLike]) -> Callable[..., EagerTensor]:
    def call(*arguments: object, **keywords: object) -> EagerTensor:
        return np.asarray(function(*arguments, **keywords)).view(EagerTensor)

    return call


def to_tensor(data: ArrayLike, dtype: str | None = None) -> EagerTensor:
    array = np.array(data, dtype)
    # Paddle reads Python's floats as float32.
    if dtype is None and array.dtype == np.float64 and not isinstance(data, np.ndarray | np.generic):
        array = array.astype(np.float32)
    return array.view(EagerTensor)
