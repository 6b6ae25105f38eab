"""`OrtValue`, and ONNX's names for element types."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _errors


class ElementType(NamedTuple):
    name: str
    """As NumPy names it."""
    onnx_name: str
    code: int
    """In `onnx.TensorProto.DataType`."""

    @property
    def spelling(self) -> str:
        return f"tensor({self.onnx_name})"

    @property
    def storage(self) -> np.dtype[Any]:
        """NumPy has no bfloat16, so it is held as its bits."""
        return np.dtype("uint16" if self.name == "bfloat16" else self.name)


ELEMENT_TYPES = [
    ElementType("float32", "float", 1),
    ElementType("uint8", "uint8", 2),
    ElementType("int8", "int8", 3),
    ElementType("uint16", "uint16", 4),
    ElementType("int16", "int16", 5),
    ElementType("int32", "int32", 6),
    ElementType("int64", "int64", 7),
    ElementType("bool", "bool", 9),
    ElementType("float16", "float16", 10),
    ElementType("float64", "double", 11),
    ElementType("uint32", "uint32", 12),
    ElementType("uint64", "uint64", 13),
    ElementType("bfloat16", "bfloat16", 16),
]
BY_KEY = {key: each for each in ELEMENT_TYPES for key in (each.name, each.spelling, each.code)}


def element_type_of(key: DTypeLike | int) -> ElementType:
    """From a NumPy dtype, ONNX's code, or ONNX Runtime's spelling."""
    key = key if isinstance(key, int | str) else np.dtype(key).name
    if key not in BY_KEY:
        raise _errors.NotImplemented(f"the element type {key} is not supported")
    return BY_KEY[key]


def require_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise _errors.NotImplemented(f"Pirogue's `onnxruntime` has no memory on the device {device_type!r}, only 'cpu'")


class OrtValue:
    """A dense tensor in host memory. It shares the elements of the array that it was made from."""

    def __init__(self, array: NDArray[Any], element_type: DTypeLike | int | None = None) -> None:
        self._type = element_type_of(array.dtype if element_type is None else element_type)
        if array.itemsize != self._type.storage.itemsize:
            raise _errors.InvalidArgument(f"an array of {array.dtype} cannot hold a {self._type.spelling}")
        self._array = np.require(array, requirements="C").view(self._type.storage)

    @staticmethod
    def ortvalue_from_numpy(numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0) -> OrtValue:
        require_cpu(device_type)
        return OrtValue(numpy_obj)

    @staticmethod
    def ortvalue_from_numpy_with_onnx_type(data: NDArray[Any], /, onnx_element_type: int) -> OrtValue:
        return OrtValue(data, onnx_element_type)

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int], element_type: DTypeLike | int, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        require_cpu(device_type)
        return OrtValue(np.zeros(shape, element_type_of(element_type).storage), element_type)

    @staticmethod
    def from_dlpack(data: Any, /) -> OrtValue:  # noqa: ANN401
        return OrtValue(np.from_dlpack(data))

    @staticmethod
    def _at(address: int, element_type: DTypeLike | int, shape: Sequence[int]) -> OrtValue:
        """Over memory that the caller owns."""
        if 0 in shape:
            return OrtValue.ortvalue_from_shape_and_type(shape, element_type)
        if not address:
            raise _errors.InvalidArgument(f"the buffer of a tensor of shape {list(shape)} is a null pointer")
        dtype = element_type_of(element_type).storage
        interface = {"version": 3, "data": (address, False), "shape": tuple(shape), "typestr": dtype.str}
        return OrtValue(np.asarray(SimpleNamespace(__array_interface__=interface)), element_type)

    def numpy(self) -> NDArray[Any]:
        return self._array.view()

    def update_inplace(self, data: NDArray[Any] | OrtValue) -> None:
        array = np.asarray(data)
        if (array.dtype, array.size) != (self._array.dtype, self._array.size):
            raise _errors.InvalidArgument(f"{self} cannot be updated from {array.dtype} of shape {list(array.shape)}")
        self._array[...] = array.reshape(self._array.shape)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return self._type.spelling

    def element_type(self) -> int:
        return self._type.code

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    is_tensor = has_value
    is_tensor_sequence = is_sparse_tensor

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack__(self, **keywords: Any) -> object:  # noqa: ANN401
        return self._array.__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def __repr__(self) -> str:
        return f"OrtValue({self.data_type()}, shape={self.shape()})"
