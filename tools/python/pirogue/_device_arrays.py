"""Arrays in a GPU's memory, which come and go by DLPack."""

from typing import Any

from . import _core
from ._arrays import NAMES
from ._core import Error

CUDA = 2
# DLPack's number for the stream that CUDA calls null.
DEFAULT_STREAM = 1


class DeviceArray:
    """An output of `Model.run_on_device`. `torch.from_dlpack` and its like take it with no copy."""

    def __init__(self, tensor: _core.Tensor) -> None:
        self._tensor = tensor
        self.dtype, self.shape = NAMES[tensor.dtype], tuple(tensor.shape)

    def __dlpack_device__(self) -> tuple[int, int]:
        return CUDA, 0

    def __dlpack__(self, *, copy: bool | None = None, dl_device: tuple[int, int] | None = None, **_: object) -> object:
        """Its elements are ready, so no stream has to wait."""
        if copy or dl_device not in (None, (CUDA, 0)):
            raise BufferError("a DeviceArray can only be shared, where it lies")
        return self._tensor.capsule_on_gpu()

    def __repr__(self) -> str:
        return f"<pirogue.DeviceArray {self.dtype}{list(self.shape)}>"


def is_on_gpu(value: Any) -> bool:  # noqa: ANN401
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == CUDA


def borrow_from_gpu(name: str, value: Any, stream: int) -> _core.Tensor:  # noqa: ANN401
    """The array's own library has `stream` wait for the work that makes it."""
    try:
        return _core.Tensor.borrow_from_gpu(value.__dlpack__(stream=stream or DEFAULT_STREAM))
    except (BufferError, Error) as error:
        raise Error(f"input {name!r}: {error}") from error
