"""`IOBinding`: inputs and outputs in the caller's own memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike, NDArray

from ._errors import InvalidArgument
from ._process import without_effect
from ._values import OrtValue, require_cpu

if TYPE_CHECKING:
    from ._options import RunOptions
    from ._session import InferenceSession


class IOBinding:
    """Each run reads the inputs' memory as it is then. Outputs are copied last, so one may share an input's memory."""

    def __init__(self, session: InferenceSession) -> None:
        self._inputs: dict[str, OrtValue] = {}
        self._buffers: dict[str, OrtValue | None] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = OrtValue(arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_cpu(device_type)
        self._inputs[name] = OrtValue._at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._buffers[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without a buffer, each run gives a new value."""
        require_cpu(device_type)
        if buffer_ptr is None:
            self._buffers[name] = None
        elif element_type is None or shape is None:
            raise ValueError(f"the buffer of the output {name!r} needs an element_type and a shape")
        else:
            self._buffers[name] = OrtValue._at(buffer_ptr, element_type, shape)

    def get_outputs(self) -> list[OrtValue]:
        """Those of the last run, in the order in which they were bound."""
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [value.numpy().copy() for value in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results = []

    synchronize_inputs = synchronize_outputs = without_effect

    def _run(self, session: InferenceSession, options: RunOptions | None) -> None:
        self._results = []
        if not self._buffers:
            raise InvalidArgument("no output is bound")
        results = session.run_with_ort_values(list(self._buffers), self._inputs, options)
        pairs = list(zip(self._buffers.values(), results, strict=True))
        for name, (buffer, result) in zip(self._buffers, pairs, strict=True):
            if buffer and (buffer.element_type(), buffer.shape()) != (result.element_type(), result.shape()):
                raise InvalidArgument(f"the output {name!r} is {result}, but is bound to {buffer}")
        for buffer, result in pairs:
            if buffer:
                buffer.update_inplace(result)
        self._results = [buffer or result for buffer, result in pairs]
