"""`SessionOptions` and `RunOptions`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NoReturn

from numpy.typing import NDArray

import pirogue

from . import _errors
from ._process import without_effect
from ._values import OrtValue


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def config_entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise _errors.Fail(f"there is no configuration entry {key!r}")
    return entries[key]


@dataclass(slots=True)
class SessionOptions:
    """The first three members take effect. The others tune parts of ONNX Runtime that Pirogue does not have."""

    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    optimized_model_filepath: str = ""

    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _sizes: dict[str, int] = field(default_factory=dict, repr=False)
    _initializers: dict[str, OrtValue] = field(default_factory=dict, repr=False)
    _external_data: bytes = field(default=b"", repr=False)

    add_free_dimension_override_by_denotation = register_custom_ops_library = without_effect

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        return config_entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._sizes[name] = size

    def add_initializer(self, name: str, value: OrtValue, /) -> None:
        """It must be one of `get_overridable_initializers`."""
        self._initializers[name] = value

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue], /) -> NoReturn:
        raise _errors.NotImplemented(
            "Pirogue does not support add_external_initializers; use add_external_initializers_from_files_in_memory"
        )

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[bytes | NDArray[Any]], lengths: Sequence[int], /
    ) -> None:
        if len(names) != 1 or self._external_data:
            raise _errors.NotImplemented("Pirogue takes one file of external data from memory, not several")
        self._external_data = bytes(buffers[0])[: lengths[0]]


class RunOptions:
    """Setting `terminate`, from any thread, ends each call that was given these options."""

    def __init__(self) -> None:
        self.log_severity_level, self.log_verbosity_level, self.logid = -1, 0, ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._interrupt = pirogue.Interrupt()

    @property
    def terminate(self) -> bool:
        return self._interrupt.is_set()

    @terminate.setter
    def terminate(self, value: bool) -> None:
        if value:
            self._interrupt.set()
        elif self.terminate:
            self._interrupt = pirogue.Interrupt()

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        return config_entry(self._entries, key)
