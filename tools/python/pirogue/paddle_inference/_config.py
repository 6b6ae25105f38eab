"""`Config`: where a model is, and how to run it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NoReturn

import pirogue

from ._enums import PrecisionType
from ._switches import Switches, refuse_device

StrPath = str | os.PathLike[str]

NARROW_TYPES = {PrecisionType.Half: "f16", PrecisionType.Bfloat16: "bf16", PrecisionType.Int8: "int8"}


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0))


def leading_bytes(buffer: bytes, size: int) -> bytes:
    whole = memoryview(buffer).cast("B")
    if not 0 <= size <= len(whole):
        raise pirogue.Error(f"a buffer of {len(whole)} bytes was given with the size {size}")
    return bytes(whole[:size])


class Config(Switches):
    """Made from nothing, from another `Config`, or from the arguments of `set_model`."""

    Precision = PrecisionType

    def __init__(self, model: Config | StrPath | None = None, params: StrPath | None = None, /) -> None:
        self._model_dir = self._prog_file = self._params_file = ""
        self._buffers: tuple[bytes, bytes] | None = None
        self._threads: int | None = None
        self._ir_optim = self._mkldnn = True
        self._gpu = self._mkldnn_bfloat16 = self._mkldnn_int8 = False
        self._gpu_precision = self._tensorrt_precision = PrecisionType.Float32
        if isinstance(model, Config):
            vars(self).update(vars(model))
        elif model is not None:
            self.set_model(model, params)

    def set_model(self, model: StrPath, params: StrPath | None = None, /) -> None:
        """Takes a folder, a program and its weights, or a folder and the name of those two less the suffix."""
        self._model_dir = self._prog_file = self._params_file = ""
        self._buffers = None
        if params is None:
            self._model_dir = os.fspath(model)
        elif Path(model).is_dir():
            stem = Path(model, params)
            self._prog_file = f"{stem}.json" if Path(f"{stem}.json").exists() else f"{stem}.pdmodel"
            self._params_file = f"{stem}.pdiparams"
        else:
            self._prog_file, self._params_file = os.fspath(model), os.fspath(params)

    def set_model_buffer(self, program: bytes, program_size: int, params: bytes, params_size: int, /) -> None:
        self._buffers = leading_bytes(program, program_size), leading_bytes(params, params_size)

    def set_prog_file(self, path: StrPath, /) -> None:
        self._prog_file = os.fspath(path)

    def set_params_file(self, path: StrPath, /) -> None:
        self._params_file = os.fspath(path)

    def model_dir(self) -> str:
        return self._model_dir

    def prog_file(self) -> str:
        return self._prog_file

    def params_file(self) -> str:
        return self._params_file

    def model_from_memory(self) -> bool:
        return self._buffers is not None

    def enable_use_gpu(
        self, memory_pool_init_size_mb: int, device_id: int = 0, precision_mode: PrecisionType = PrecisionType.Float32
    ) -> None:
        if device_id != 0:
            raise pirogue.Error(f"Pirogue uses GPU 0, not GPU {device_id}: choose the card with CUDA_VISIBLE_DEVICES")
        self._gpu, self._gpu_precision = True, PrecisionType(precision_mode)

    def disable_gpu(self) -> None:
        self._gpu = False

    def use_gpu(self) -> bool:
        return self._gpu

    def enable_custom_device(self, device_type: str, *_: object, **__: object) -> NoReturn:
        refuse_device(repr(device_type))

    def enable_tensorrt_engine(
        self,
        workspace_size: int = 1 << 30,
        max_batch_size: int = 1,
        min_subgraph_size: int = 3,
        precision_mode: PrecisionType = PrecisionType.Float32,
        *_: object,
        **__: object,
    ) -> None:
        """Only `precision_mode` has an effect."""
        self._tensorrt_precision = PrecisionType(precision_mode)

    def enable_mkldnn(self) -> None:
        self._mkldnn = True

    def disable_mkldnn(self) -> None:
        """Only turns bfloat16 and int8 off. Clients call it to avoid Paddle's faults, not to have slower kernels."""
        self._mkldnn = False

    def mkldnn_enabled(self) -> bool:
        return self._mkldnn

    def enable_mkldnn_bfloat16(self) -> None:
        self._mkldnn_bfloat16 = True

    def enable_mkldnn_int8(self, *_: object, **__: object) -> None:
        """Quantises the layers that `precision="int8"` does, whichever ops are named."""
        self._mkldnn_int8 = True

    def mkldnn_int8_enabled(self) -> bool:
        return self._mkldnn_int8

    enable_onednn = enable_mkldnn
    disable_onednn = disable_mkldnn
    onednn_enabled = mkldnn_enabled
    enable_onednn_bfloat16 = enable_mkldnn_bfloat16
    enable_onednn_int8 = enable_mkldnn_int8
    onednn_int8_enabled = mkldnn_int8_enabled

    def set_cpu_math_library_num_threads(self, threads: int, /) -> None:
        self._threads = max(threads, 1)

    def cpu_math_library_num_threads(self) -> int:
        return self._threads or usable_cpus()

    def switch_ir_optim(self, x: bool = True) -> None:
        self._ir_optim = bool(x)

    def ir_optim(self) -> bool:
        return self._ir_optim

    def summary(self) -> str:
        """The model, and the options that `pirogue.load` gets."""
        model = "in memory" if self._buffers else self._prog_file or self._model_dir
        return "".join(f"{name}: {value}\n" for name, value in {"model": model, **self._options()}.items())

    def _precision(self) -> str:
        if self._gpu:
            return NARROW_TYPES.get(self._tensorrt_precision) or NARROW_TYPES.get(self._gpu_precision, "f32")
        if self._mkldnn and self._mkldnn_int8:
            return "int8"
        return "bf16" if self._mkldnn and self._mkldnn_bfloat16 else "f32"

    def _options(self) -> dict[str, Any]:
        # PaddleOCR asks for ten threads on any machine, and threads without a CPU only hold the others up.
        threads = self._threads if self.cpu_math_library_num_threads() < usable_cpus() else None
        # Importing Paddle sets this to 1, which must not overrule the client.
        if self._threads and os.environ.get("OMP_NUM_THREADS"):
            threads = min(self._threads, usable_cpus())
        device = "cuda" if self._gpu else "cpu"
        return {"device": device, "precision": self._precision(), "threads": threads, "optimize": self._ir_optim}

    def _load(self) -> pirogue.Model:
        if self._buffers:
            return pirogue.load_bytes(*self._buffers, **self._options())
        if not (path := self._prog_file or self._model_dir):
            raise pirogue.Error("the Config names no model: call set_model or set_model_buffer")
        return pirogue.load(path, weights=self._params_file or None, **self._options())
